//! The format of `/proc/PID/mountinfo`, as in `proc_pid_mountinfo(5)`.

use std::borrow::Cow;

#[derive(Debug, PartialEq)]
pub(super) struct Entry<'a> {
    /// `major:minor`.
    pub(super) number: &'a str,
    pub(super) root: Cow<'a, str>,
    pub(super) path: Cow<'a, str>,
    pub(super) fs_type: &'a str,
    pub(super) source: Cow<'a, str>,
}

/// `None` for a line that is not in the format.
pub(super) fn parse(line: &str) -> Option<Entry<'_>> {
    let (mount, file_system) = line.split_once(" - ")?;
    let mut mount = mount.split(' ').skip(2);
    let mut file_system = file_system.split(' ');
    Some(Entry {
        number: mount.next().filter(|number| is_device_number(number))?,
        root: unescape(mount.next()?),
        path: unescape(mount.next()?),
        fs_type: file_system.next()?,
        source: unescape(file_system.next()?),
    })
}

fn is_device_number(text: &str) -> bool {
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    text.split_once(':').is_some_and(|(major, minor)| is_number(major) && is_number(minor))
}

/// The kernel escapes these four in a path. The backslash must come last.
fn unescape(field: &str) -> Cow<'_, str> {
    const ESCAPES: [(&str, &str); 4] =
        [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    if !field.contains('\\') {
        return field.into();
    }
    ESCAPES.iter().fold(field.to_owned(), |text, (from, to)| text.replace(from, to)).into()
}
