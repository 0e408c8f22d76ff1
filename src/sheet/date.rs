//! Reads when a sale starts and ends. A time with no offset is in UTC.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{self, Date};
use jiff::tz::Offset;

use super::Reading;
use super::cell::Cell;
use crate::values::Time;

const DAY: Duration = Duration::from_secs(24 * 3600);

pub fn start(cell: Cell) -> Reading<Time> {
    read(cell, false)
}

/// A date is the sale's last day, and a time such as 23:59:59 its last moment.
pub fn end(cell: Cell) -> Reading<Time> {
    read(cell, true)
}

fn read(cell: Cell, is_end: bool) -> Reading<Time> {
    let text = cell.unescaped();
    if let Some(exact) =
        text.parse::<Timestamp>().ok().filter(|time| *time >= Timestamp::UNIX_EPOCH)
    {
        return Ok(Time(exact.as_millisecond()));
    }
    let unclear = || cell.refuse("is not a clear date: write it as 2030-01-31");
    let (day, time) = text.split_once([' ', 'T', ',']).unwrap_or((text, "0:00"));
    let time = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
        .iter()
        .find_map(|format| civil::Time::strptime(format, time.trim()).ok())
        .ok_or_else(unclear)?;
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
    let (earliest, latest) = readings.clone().min().zip(readings.max()).ok_or_else(unclear)?;
    // Which it is no longer matters once both have passed.
    if earliest != latest && latest.timestamp() > Timestamp::now() {
        return Err(unclear());
    }
    Ok(if is_end { latest } else { earliest })
}
