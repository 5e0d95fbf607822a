from inflection import ordinalize


def place(offset):
    return ordinalize(41 + offset)
