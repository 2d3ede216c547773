from billing.invoice import Line, instalments, tax, total

assert tax([Line(50, 1, "5")]) == 3
assert tax([Line(50, -1, "5")]) == -3
assert tax([Line(3000, 1, "1.15")]) == 35
assert tax([Line(10, 1, "4")] * 5 + [Line(10, 1, "15")]) == 4
assert tax([Line(10, 1, "4"), Line(10, 1, "4.0")]) == 1
assert total([Line(25, 1, "0", "10")] * 2) == 44
assert instalments([Line(1001, 1, "0")], 3) == [334, 334, 333]
assert instalments([Line(1001, -1, "0")], 3) == [-334, -334, -333]
assert instalments([Line(2, 1, "0")], 4) == [1, 1, 0, 0]
assert type(total([Line(999, 3, "7.25", "12.5")])) is int
