"""The formats that keenflow reads and writes. Protobuf is seen only here."""
