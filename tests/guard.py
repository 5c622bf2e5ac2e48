"""Memory that must not be touched."""

import ctypes
import sys

PAGE_NOACCESS = 1


def forbid(pages):
    """Any later access to this array, which must be whole pages of a map, crashes the process."""
    span = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.nbytes)
    if sys.platform == "win32":
        before = ctypes.byref(ctypes.c_ulong())
        assert ctypes.windll.kernel32.VirtualProtect(*span, PAGE_NOACCESS, before)
    else:
        assert ctypes.CDLL(None).mprotect(*span, 0) == 0
