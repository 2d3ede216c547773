from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from .money import percent, split


@dataclass
class Line:
    price: int
    quantity: int
    tax_rate: str
    discount: str = "0"

    def net(self):
        gross = self.price * self.quantity
        return gross - percent(gross, self.discount)


def tax(lines):
    nets = Counter()
    for line in lines:
        nets[Decimal(line.tax_rate)] += line.net()
    return sum(percent(net, rate) for rate, net in nets.items())


def total(lines):
    return sum(line.net() for line in lines) + tax(lines)


def instalments(lines, months):
    return split(total(lines), months)
