supported: list[str]
