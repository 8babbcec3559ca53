use super::*;

/// Each expression gives the instant that is written beside it.
fn assert_instants(cases: &[(&str, &str)]) {
    for (source, instant) in cases {
        let in_utc = instant.parse::<jiff::Timestamp>().unwrap();
        assert_values(Dialect::Cel, &[(source, &format!("\"{in_utc}\""))]);
    }
}

#[test]
fn days_and_months_go_by_the_calendar() {
    assert_instants(&[
        ("timestamp('2031-03-31T00:10:00+02:00').addDays(-1, 'Europe/Berlin')", "2031-03-30T00:10:00+01:00"),
        ("timestamp('2031-03-31T00:10:00+02:00').addDays(-1)", "2031-03-30T00:10:00+02:00"),
        ("now().addMonths(1)", "2027-02-28T15:04:05Z"),
        ("now().addMonths(13.0)", "2028-02-29T15:04:05Z"),
        ("now().addMonths(1, 'Asia/Tokyo')", "2027-03-01T00:04:05+09:00"),
        ("now().startOfDay()", "2027-01-31T00:00:00Z"),
        ("now().startOfDay('+09:30')", "2027-02-01T00:00:00+09:30"),
    ]);
}

#[test]
fn a_skipped_time_moves_on_and_a_repeated_one_is_the_first() {
    assert_instants(&[
        ("timestamp('2024-03-30T02:30:00+01:00').addDays(1, 'Europe/Berlin')", "2024-03-31T03:30:00+02:00"),
        ("timestamp('2024-10-28T02:30:00+01:00').addDays(-1, 'Europe/Berlin')", "2024-10-27T02:30:00+02:00"),
        ("timestamp('2024-10-27T02:30:00+01:00').addDays(0, 'Europe/Berlin')", "2024-10-27T02:30:00+01:00"),
        ("timestamp('2017-10-15T15:00:00Z').startOfDay('America/Sao_Paulo')", "2017-10-15T01:00:00-02:00"),
    ]);
}

#[test]
fn a_parsed_time_is_in_its_own_zone_or_else_the_given_one() {
    assert_instants(&[
        ("parseTime('06.05.2031 14:30', '%d.%m.%Y %H:%M', 'Europe/Berlin')", "2031-05-06T14:30:00+02:00"),
        ("parseTime('6 May 2031', '%d %b %Y')", "2031-05-06T00:00:00Z"),
        (
            "parseTime('2031-05-06 2:30 PM -0400', '%F %I:%M %p %z', 'Asia/Tokyo')",
            "2031-05-06T14:30:00-04:00",
        ),
        ("parseTime('2031-05-06 Asia/Tokyo', '%F %Q', 'Europe/Berlin')", "2031-05-06T00:00:00+09:00"),
        ("parseTime('2031-05-06 10:00Z', '%F %R%z', 'Asia/Tokyo')", "2031-05-06T10:00:00Z"),
        ("parseTime('2031-05-06 10:00+01:00', '%F %R%z')", "2031-05-06T09:00:00Z"),
        ("parseTime('86400.25', '%s%.f')", "1970-01-02T00:00:00.25Z"),
        ("parseTime('86400', '%s', 'Asia/Tokyo')", "1970-01-02T00:00:00Z"),
    ]);
    table(["2031-02-30", "2031-05", "2031-05-06 noon"], |text| {
        let expression = Expression::compile(&format!("parseTime('{text}', '%F')"), Dialect::Cel).unwrap();
        let message = expression.evaluate(&scope()).unwrap_err().message;
        (!message.contains(&format!("{text:?} is not a time in the format \"%F\": "))).then_some(message)
    });
}

#[test]
fn fields_and_formats_agree_in_every_zone() {
    let zones: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
    assert!(zones.len() > 300);
    let source = "zones.filter(z, now().formatTime('%-H %-M', z) != '%d %d'.format([now().getHours(z), now().getMinutes(z)]))";
    let differing =
        Expression::compile(source, Dialect::Cel).unwrap().evaluate(&TestScope::new(json!({"zones": zones})));
    assert_eq!(differing, Ok(json!([])));
}

#[test]
fn times_have_the_range_that_cel_gives_them() {
    assert_values(
        Dialect::Cel,
        &[
            ("timestamp('9999-12-31T23:59:59.999999999Z')", r#""9999-12-31T23:59:59.999999999Z""#),
            (
                "[timestamp(253402300799), timestamp(-62135596800)]",
                r#"["9999-12-31T23:59:59Z","0001-01-01T00:00:00Z"]"#,
            ),
            (
                "timestamp('9999-12-31T23:59:59Z').formatTime('%F %R %z', 'America/Lima')",
                r#""9999-12-31 18:59 -0500""#,
            ),
            ("timestamp('9999-12-31T23:59:59Z').addMonths(-1).getDate()", "30"),
            ("int(timestamp('1969-12-31T23:59:59.5Z'))", "-1"),
            ("[duration('0'), duration('-0'), duration('+1m')]", r#"["0s","0s","1m"]"#),
            ("[now().getHours('-02:30'), now().getMinutes('-00:30'), now().getHours('')]", "[12,34,15]"),
        ],
    );
}

#[test]
fn a_year_of_two_digits_is_not_read_as_one_of_four() {
    let expression = Expression::compile("parseTime('02.01.27', '%d.%m.%Y')", Dialect::Cel).unwrap();
    assert!(expression.evaluate(&scope()).unwrap_err().message.contains("`%y`"));
}
