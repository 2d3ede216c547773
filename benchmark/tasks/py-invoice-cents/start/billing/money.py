def percent(cents, rate):
    return round(cents * float(rate) / 100)


def split(cents, parts):
    return [round(cents / parts)] * parts
