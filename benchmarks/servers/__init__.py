"""Checks the servers' ledgers, and the loss that they predict, on Lustre and NFS in guests."""
