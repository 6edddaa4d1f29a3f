from .run import Run


def benchmark(run: Run) -> None:
    pass
