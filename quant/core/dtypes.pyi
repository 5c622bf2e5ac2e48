CODES: tuple[str, ...]
FLOATS: tuple[str, ...]
