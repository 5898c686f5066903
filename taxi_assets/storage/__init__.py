"""Files on a disk or in object storage, and the addresses that name them."""
