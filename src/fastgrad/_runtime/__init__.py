"""What a running process needs: the cache, threads, set-up, and other libraries' internals."""
