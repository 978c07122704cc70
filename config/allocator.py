"""Keeps the C library's allocator from holding on to memory. This works only with glibc."""

import ctypes


def return_free_memory() -> None:
    """Gives the system what has been freed, after work that needed much memory for a moment."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
