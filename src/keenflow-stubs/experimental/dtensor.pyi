# Written by `make public-api`.
