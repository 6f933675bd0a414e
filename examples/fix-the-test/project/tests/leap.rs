#[test]
fn leap_years() {
    for (year, expected) in [(2024, true), (2023, false), (1900, false), (2000, true)] {
        assert_eq!(leap::is_leap(year), expected, "{year}");
    }
}
