from pathlib import Path

from shipping import 运费

data = Path("shipping.py").read_bytes()
assert "仓库的旧系统直接读取本文件" in data.decode("gbk")
assert data.count(b"\n") == data.count(b"\r\n") > 0
assert [运费("浙江", grams, 10) for grams in (0, 1000, 1001, 1500, 2000)] == [8, 8, 11, 11, 11]
assert [运费(province, 500, 99) for province in ("浙江", "青海", "新疆")] == [0, 16, 16]
