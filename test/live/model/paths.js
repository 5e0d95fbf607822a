// Installs what `npm run bench -- tasks` needs, and prints where it is: paths.js SIZE, with a size of SmolLM2.
import { llamaFiles, miniSweAgent } from './install.js';

const [llama, mini] = await Promise.all([llamaFiles(process.argv[2]), miniSweAgent()]);
process.stdout.write(JSON.stringify({ llama, mini }));
