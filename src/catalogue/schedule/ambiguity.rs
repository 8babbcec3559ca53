//! Crons of six fields that Spring or Quartz reads otherwise. Neither of them takes five.

use super::{Calendar, cron::WEEKDAYS};
use crate::model::{Time, json::excerpt};

/// Enough to take in a fifth weekday of every name.
const DAYS_COMPARED: usize = 150;

/// Refuses an ambiguous cron, and says how to write each of its meanings.
pub fn check(cron: &str) -> Result<(), String> {
    let upper = cron.to_uppercase();
    let Ok(fields) = <[&str; 6]>::try_from(upper.split_whitespace().collect::<Vec<_>>()) else {
        return Ok(());
    };
    // Nor does either take a `+`.
    if fields[5].starts_with('+') {
        return Ok(());
    }
    match both_days(fields).or_else(|| numbered_weekdays(fields)).or_else(|| open_step(fields)) {
        Some(why) => Err(format!("the cron {:?} is ambiguous: {why}", excerpt(cron))),
        None => Ok(()),
    }
}

/// Unix fires on a day that fits either field, and Spring on one that fits both.
fn both_days([second, minute, hour, day, month, weekday]: [&str; 6]) -> Option<String> {
    if [day, weekday].iter().any(|field| matches!(field.split(',').next(), Some("*" | "?"))) {
        return None;
    }
    let time = format!("{second} {minute} {hour}");
    let either = match second {
        "0" | "00" => format!("write `{minute} {hour} {day} {month} {weekday}`"),
        _ => format!("make two schedules, `{time} {day} {month} *` and `{time} * {month} {weekday}`"),
    };
    Some(format!(
        "for days that fit both day fields, as in Spring, write `{time} {day} {month} +{weekday}`; \
         for days that fit either, as in Unix, {either}"
    ))
}

/// Unix and Spring count from Sunday as 0, and Quartz from Sunday as 1.
fn numbered_weekdays(fields @ [.., day, _, weekday]: [&str; 6]) -> Option<String> {
    // Quartz needs the `?`. But `L` and `#` come from it, so whoever writes them may count as it does.
    if day != "?" && !weekday.contains(['L', '#']) {
        return None;
    }
    let (unix, quartz) = (with_names(weekday, 0)?, with_names(weekday, 1)?);
    let [unix, quartz] = if_different(fields, [&unix, &quartz])?;
    Some(format!(
        "where 1 is Monday, as in Unix and Spring, write `{unix}`; where 1 is Sunday, as in Quartz, write `{quartz}`"
    ))
}

/// The field with a name for each numbered day. `None` if it has a number below that of `sunday`.
fn with_names(weekday: &str, sunday: usize) -> Option<String> {
    let name = |day: &str| match day.trim_end_matches('L').parse::<usize>() {
        Ok(number) => {
            let suffix = day.trim_start_matches(|c: char| c.is_ascii_digit());
            Some(format!("{}{suffix}", WEEKDAYS[number.checked_sub(sunday)? % 7]))
        }
        Err(_) => Some(day.to_owned()),
    };
    let part = |part: &str| {
        // A number after one of these is a count.
        let (days, rest) = part.split_at(part.find(['/', '#']).unwrap_or(part.len()));
        Some(days.split('-').map(name).collect::<Option<Vec<_>>>()?.join("-") + rest)
    };
    Some(weekday.split(',').map(part).collect::<Option<Vec<_>>>()?.join(","))
}

/// A step with no range goes through the week, which in Spring is from Monday to Sunday.
fn open_step(fields @ [.., weekday]: [&str; 6]) -> Option<String> {
    let named = with_names(weekday, 0)?;
    let within = |first: &str, last: &str| {
        let part = |part: &str| match part.split_once('/') {
            Some(("*" | "?" | "", step)) => format!("{first}-{last}/{step}"),
            Some((from, step)) if !from.contains('-') => format!("{from}-{last}/{step}"),
            _ => part.to_owned(),
        };
        named.split(',').map(part).collect::<Vec<_>>().join(",")
    };
    let [unix, spring] = if_different(fields, [&within("SUN", "SAT"), &within("MON", "SUN")])?;
    Some(format!(
        "for a week that starts on Sunday, write `{unix}`; for one that starts on Monday, as in Spring, write `{spring}`"
    ))
}

/// The cron with each of two readings of its weekdays, unless they come to the same days.
fn if_different(fields: [&str; 6], readings: [&str; 2]) -> Option<[String; 2]> {
    let [one, other] = readings.map(|weekday| {
        let calendar = Calendar::new(&format!("0 0 * * {weekday}"), None).ok()?;
        Some(calendar.after(Time::default()).take(DAYS_COMPARED).collect::<Vec<_>>())
    });
    (one != other).then(|| readings.map(|weekday| format!("{} {weekday}", fields[..5].join(" "))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_gives_a_plain_way_to_write_each_meaning() {
        for (ambiguous, plain) in [
            ("0 0 9 1-7 * MON", &["0 0 9 1-7 * +MON", "0 9 1-7 * MON"][..]),
            ("30 0 9 */2 * mon", &["30 0 9 */2 * +MON", "30 0 9 */2 * *", "30 0 9 * * MON"]),
            ("0 0 12 ? * 2-6", &["0 0 12 ? * TUE-SAT", "0 0 12 ? * MON-FRI"]),
            ("0 0 12 ? * 7,1", &["0 0 12 ? * SUN,MON", "0 0 12 ? * SAT,SUN"]),
            ("0 15 10 ? * 6L", &["0 15 10 ? * SATL", "0 15 10 ? * FRIL"]),
            ("0 15 10 * * 6#3", &["0 15 10 * * SAT#3", "0 15 10 * * FRI#3"]),
            ("0 0 9 * * */2", &["0 0 9 * * SUN-SAT/2", "0 0 9 * * MON-SUN/2"]),
            ("0 0 9 * * 1/2", &["0 0 9 * * MON-SAT/2", "0 0 9 * * MON-SUN/2"]),
        ] {
            let refusal = check(ambiguous).unwrap_err();
            assert_eq!(refusal.split('`').skip(1).step_by(2).collect::<Vec<_>>(), plain);
            for cron in plain {
                assert_eq!(Calendar::new(cron, None).and(check(cron)), Ok(()), "{cron}");
            }
        }
    }

    #[test]
    fn a_cron_with_one_meaning_passes() {
        for cron in [
            "0 9 1-7 * 1",
            "0 9 ? * 6L",
            "0 0 9 * * 1-5",
            "0 0 9 ? * 0-4",
            "0 0 9 ? * 1-7",
            "0 0 9 ? * FRI#3",
            "0 0 9 1/1 * ?",
            "0 0 9 * * */1",
            "@daily",
        ] {
            assert_eq!(check(cron), Ok(()), "{cron}");
        }
    }
}
