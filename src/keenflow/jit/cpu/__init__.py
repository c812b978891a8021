"""The CPU back end, which emits LLVM IR."""
