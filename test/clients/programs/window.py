"""The model of what window.h describes."""

WINDOW_SIZE = 64


def key_of(step):
    return step * 7919 % 100003


def value_of(step):
    return str(step) + chr(ord("a") + step % 26) * (step * 37 % 200)


def steps_in_window(step):
    """The steps whose records are present after `step`."""
    return range(max(step - WINDOW_SIZE, 0) + 1, step + 1)
