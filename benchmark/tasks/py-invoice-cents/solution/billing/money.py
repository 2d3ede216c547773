from decimal import ROUND_HALF_UP, Decimal


def percent(cents, rate):
    return int((cents * Decimal(rate) / 100).quantize(Decimal(1), ROUND_HALF_UP))


def split(cents, parts):
    share, extra = divmod(abs(cents), parts)
    sign = -1 if cents < 0 else 1
    return [sign * (share + (part < extra)) for part in range(parts)]
