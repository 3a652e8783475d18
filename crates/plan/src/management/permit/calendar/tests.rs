use super::*;

/// Spans are `from>to`, joined by semicolons.
fn calendar(spans: &str, zone: &str) -> Result<Calendar, String> {
    let span = |text: &str| {
        let (from, to) = text.split_once('>').unwrap();
        Span { from: Some(from.to_owned()).filter(|it| !it.is_empty()), to: to.into() }
    };
    let during = spans.split(';').map(span).collect();
    Calendar::of(&RolloutBlockSpec { during, time_zone: Some(zone.into()), ..Default::default() })
}

fn utc(time: &str) -> Timestamp {
    format!("{time}Z").parse().unwrap()
}

#[test]
fn spans_go_by_the_clocks_of_their_zone() {
    const WEEKEND: &str = "Fri 16:00>Mon 08:00";
    const HOLIDAYS: &str = "2027-12-23>2028-01-02";
    // In 2027 Amsterdam's clocks go forward on 28 March and back on 31 October. All times here are UTC.
    for (case, spans, now, is_active, next_change) in [
        ("before a weekend", WEEKEND, "2027-01-08T14:59", false, "2027-01-08T15:00"),
        ("as it begins", WEEKEND, "2027-01-08T15:00", true, "2027-01-11T07:00"),
        ("over the week's end", WEEKEND, "2027-01-10T23:30", true, "2027-01-11T07:00"),
        ("as it ends", WEEKEND, "2027-01-11T07:00", false, "2027-01-15T15:00"),
        ("a weekend that is an hour short", WEEKEND, "2027-03-26T15:00", true, "2027-03-29T06:00"),
        ("a weekend that is an hour long", WEEKEND, "2027-10-29T14:00", true, "2027-11-01T07:00"),
        (
            "a start that the clocks skip",
            "Sun 02:30>Sun 04:00",
            "2027-03-28T00:00",
            false,
            "2027-03-28T00:30",
        ),
        ("an end that the clocks skip", "Sun 00:00>Sun 02:30", "2027-03-28T00:00", true, "2027-03-28T01:30"),
        ("a start that they repeat", "Sun 02:30>Sun 04:00", "2027-10-31T00:00", false, "2027-10-31T00:30"),
        ("an end that they repeat", "Sun 00:00>Sun 02:30", "2027-10-31T00:45", true, "2027-10-31T01:30"),
        ("a weekend over a year's end", WEEKEND, "2027-12-31T23:30", true, "2028-01-03T07:00"),
        ("long before the holidays", HOLIDAYS, "2027-06-01T00:00", false, "2027-12-22T23:00"),
        ("their last day counts whole", HOLIDAYS, "2027-12-31T23:30", true, "2028-01-02T23:00"),
        ("after them", HOLIDAYS, "2028-01-02T23:00", false, ""),
        (
            "holidays that run into a weekend",
            "2027-12-06>2027-12-31;Fri 16:00>Mon 08:00",
            "2027-12-07T00:00",
            true,
            "2028-01-03T07:00",
        ),
        ("whole days", "Sat>Sun", "2027-01-09T12:00", true, "2027-01-10T23:00"),
        ("one day", "Fri>Fri", "2027-01-08T12:00", true, "2027-01-08T23:00"),
        ("every night", "22:00>6:00", "2027-01-09T02:00", true, "2027-01-09T05:00"),
        ("always", "Mon>Sun", "2027-01-09T02:00", true, ""),
        ("until", ">2027-01-09 12:00:30", "2020-01-01T00:00", true, "2027-01-09T11:00:30"),
    ] {
        let calendar = calendar(spans, "Europe/Amsterdam").unwrap();
        let expected = (is_active, (!next_change.is_empty()).then(|| utc(next_change)));
        assert_eq!((calendar.is_active(utc(now)), calendar.next_change(utc(now))), expected, "{case}");
    }
}

#[test]
fn what_people_type_is_read_and_all_else_gets_an_example() {
    let next = |text| next_date(text, "UTC", utc("2027-12-20T12:00"));
    for text in [
        "Friday 16:00",
        "fri 16:00",
        " FRI.  16:00 ",
        "Fri, 16:00:00",
        "2027-12-24 16:00",
        "2027-12-24T16:00",
    ] {
        assert_eq!(next(text).as_deref(), Ok("2027-12-24 16:00:00"), "{text}");
    }
    for text in ["2027-12-23", "Thurs", "thu 24:00"] {
        assert_eq!(next(text).as_deref(), Ok("2027-12-24 00:00:00"), "{text}");
    }
    for text in ["", "Fri 4pm", "Fr 16:00", "Fri 25:00", "23-12-2027", "2027-02-30", "Freitag", "12/23/2027"]
    {
        assert!(next(text).is_err_and(|said| said.contains("write it like Fri 16:00")), "{text}");
    }
    assert!(next("2027-12-19").is_err_and(|said| said.contains("has passed")));
    assert!(calendar("Fri>2027-12-23", "UTC").is_err_and(|said| said.contains("two kinds")));
    assert!(calendar("Fri>Mon", "Amsterdam").is_err_and(|said| said.contains("such as Europe/Amsterdam")));
}

#[test]
fn a_block_that_cannot_be_read_holds() {
    let during = vec![Span { from: None, to: "soon".into() }];
    let block = RolloutBlock::new("it", RolloutBlockSpec { during, ..Default::default() });
    assert_eq!(active(vec![Arc::new(block)], Timestamp::UNIX_EPOCH).len(), 1);
}
