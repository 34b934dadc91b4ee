class Error(ValueError):
    """A wrong value. The text is that of the C++ library: "argument: problem"."""

    __module__ = "voxfuse"

    def __init__(self, argument: str, problem: str) -> None:
        super().__init__(argument, problem)
        self.argument, self.problem = argument, problem

    def __str__(self) -> str:
        return f"{self.argument}: {self.problem}"


class OutOfMemory(Error, MemoryError):
    """Something does not fit in memory, or in the budget that it was given."""

    __module__ = "voxfuse"
