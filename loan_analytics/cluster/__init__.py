"""Start or join a cluster, share objects with its workers, and count over partitions."""
