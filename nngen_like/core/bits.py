"""Small integer helpers for sizes and widths."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def is_power_of_two(value: int) -> bool:
    return value > 0 and value & (value - 1) == 0


def index_bits(count: int) -> int:
    """Bits that tell `count` things apart; 0 for a single thing."""
    return max(count - 1, 0).bit_length()


def next_power_of_two(value: int) -> int:
    return 1 << index_bits(value)


def previous_power_of_two(value: int) -> int:
    return 1 << (value.bit_length() - 1)


def unsigned_bits(high: int) -> int:
    """Width of a signal that holds 0..high."""
    return max(high.bit_length(), 1)


def signed_bits(low: int, high: int) -> int:
    """Width of a two's complement signal that holds low..high."""
    return 1 + max(max(high, 0).bit_length(), max(-low - 1, 0).bit_length())


def signed_digits(value: int) -> list[tuple[int, int]]:
    """The fewest pairs of a sign and a position, whose sign * 2**position add up to the value."""
    digits, position = [], 0
    while value:
        digit = 2 - value % 4 if value % 2 else 0
        digits += [(digit, position)] * abs(digit)
        value, position = (value - digit) // 2, position + 1
    return digits
