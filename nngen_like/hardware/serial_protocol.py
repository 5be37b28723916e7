"""What a host, blocks/serial_bridge.v and a system's firmware agree on. docs/streams.md describes it."""

BAUD = 1_000_000
HELLO, SAMPLE, PARAMETERS = b"H", b"S", b"P"
CHECKSUM_SEED = 0xFFFF
PATIENCE_SECONDS = 0.2  # at least; after up to twice as long with no byte, the bridge gives up a sample
