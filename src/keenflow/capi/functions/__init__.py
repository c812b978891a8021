"""The functions of the library. Each module declares one family with `exports.Header`."""
