use span::ParseError::*;

fn main() {
    for millis in [0, 1, 60_001, 90_061_001, u64::MAX] {
        assert_eq!(span::parse(&span::format(millis)), Ok(millis));
    }
    for (text, expected) in [
        (" 90m5ms  ", Ok(5_400_005)),
        ("  ", Err(Empty)),
        ("1h -5m", Err(ExpectedNumber(3))),
        ("５s", Err(ExpectedNumber(0))),
        ("1h 30", Err(UnknownUnit(5))),
        ("1 h", Err(UnknownUnit(1))),
        ("1.5h", Err(UnknownUnit(1))),
        ("2min", Err(UnknownUnit(1))),
        ("3秒", Err(UnknownUnit(1))),
        ("1m 10m", Err(OutOfOrder(5))),
        ("1ms1s x", Err(OutOfOrder(4))),
        ("18446744073709551616ms", Err(Overflow)),
        ("213503982335d", Err(Overflow)),
        ("1s 18446744073709551615ms", Err(Overflow)),
    ] {
        assert_eq!(span::parse(text), expected, "{text:?}");
    }
}
