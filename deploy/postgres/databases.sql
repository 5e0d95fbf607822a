-- Runs once, on an empty volume. The image has already made Temporal's role and its main database.
create database temporal_visibility;

\getenv password PAWL_DB_PASSWORD
create role pawl login password :'password';
create database pawl owner pawl;
