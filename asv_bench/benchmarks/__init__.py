"""One file for each operation. asv must spawn, since a forked process runs serially."""
