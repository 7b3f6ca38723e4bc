"""A file edit that a check of size and mtime cannot detect."""

import os


def replace_preserving_size_and_mtime(path, old, new):
    stat = path.stat()
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size
