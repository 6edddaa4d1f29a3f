from .run import Run


def monitor(run: Run) -> None:
    pass
