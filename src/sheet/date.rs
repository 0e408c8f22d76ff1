//! Reads dates and times. A time with no offset is in UTC.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{self, Date};
use jiff::tz::Offset;

use super::Reading;
use super::cell::Cell;
use crate::values::Time;

const DAY: Duration = Duration::from_secs(24 * 3600);

pub fn start(cell: Cell) -> Reading<Time> {
    settle(cell, readings(cell, false)?).map(|(earliest, _)| earliest)
}

/// A date is the sale's last day, and a time such as 23:59:59 its last moment.
pub fn end(cell: Cell) -> Reading<Time> {
    settle(cell, readings(cell, true)?).map(|(_, latest)| latest)
}

/// A time that has only one reading.
pub fn moment(cell: Cell) -> Reading<Time> {
    let (earliest, latest) = readings(cell, false)?;
    if earliest == latest { Ok(latest) } else { Err(unclear(cell)) }
}

/// For a sale, which reading is meant no longer matters once both have passed.
fn settle(cell: Cell, (earliest, latest): (Time, Time)) -> Reading<(Time, Time)> {
    let matters = earliest != latest && latest.timestamp() > Timestamp::now();
    if matters { Err(unclear(cell)) } else { Ok((earliest, latest)) }
}

fn unclear(cell: Cell) -> String {
    cell.refuse("is not a clear date: write it as 2030-01-31")
}

/// The earliest and the latest time that the cell may mean.
fn readings(cell: Cell, is_end: bool) -> Reading<(Time, Time)> {
    let text = cell.unescaped();
    if let Ok(exact) = Time::parse(text) {
        return Ok((exact, exact));
    }
    let (day, time) = text.split_once([' ', 'T', ',']).unwrap_or((text, "0:00"));
    let time = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
        .iter()
        .find_map(|format| civil::Time::strptime(format, time.trim()).ok())
        .ok_or_else(|| unclear(cell))?;
    let rest = match (time.hour(), time.minute(), time.second()) {
        (0, 0, 0) if is_end => DAY,
        (23, 59, second) if is_end => Duration::from_secs(60 - second as u64),
        _ => Duration::ZERO,
    };
    // A spreadsheet may have put the day or the month first.
    let day = day.replace(['/', '.'], "-");
    let formats = ["%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y"];
    let dates = formats.iter().filter_map(|format| Date::strptime(format, &day).ok());
    let readings = dates.filter(|date| date.year() >= 1970).map(|date| {
        let moment = Offset::UTC.to_timestamp(date.to_datetime(time)).unwrap_or(Timestamp::MAX);
        Time(Time(moment.as_millisecond()).plus(rest).timestamp().as_millisecond())
    });
    readings.clone().min().zip(readings.max()).ok_or_else(|| unclear(cell))
}
