from dataclasses import dataclass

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
    return sum(percent(line.net(), line.tax_rate) for line in lines)


def total(lines):
    return sum(line.net() for line in lines) + tax(lines)


def instalments(lines, months):
    return split(total(lines), months)
