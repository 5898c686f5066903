{# Ways to read text. The forgiving ones are slow, and see only what a quick one has refused. #}
CREATE MACRO tidy(text) AS trim(text, {{ ' "\'\t\u00a0\u202f' | literal }});

CREATE MACRO is_blank(text) AS
    upper(tidy(text)) IN ('', 'NULL', '(NULL)', '[NULL]', 'NONE', 'NA', 'N/A', '#N/A', '<NA>', 'NAN',
                          'NAT', 'NIL', '\N');

{# A number without its currency sign, with a plain minus for a typographic one or for brackets. #}
CREATE MACRO bare_number(text) AS regexp_replace(
    regexp_replace(replace(tidy(text), '{{ "\u2212" }}', '-'), '[ \x{a0}]*(\$|USD)[ \x{a0}]*', ''),
    '^\((.*)\)$|^([^-]+)-$', '-\1\2');

{# Separators are dropped only where they stand between groups of three digits. #}
CREATE MACRO point_number(text) AS list_transform([bare_number(text)], lambda n:
    CASE WHEN regexp_full_match(n, '[+-]?[1-9]\d{0,2}([, ''\x{a0}\x{202f}]\d{3})+(\.\d*)?')
         THEN regexp_replace(n, '[^\d.+-]', '', 'g') ELSE n END)[1];

CREATE MACRO comma_number(text) AS list_transform([bare_number(text)], lambda n:
    replace(CASE WHEN regexp_full_match(n, '[+-]?[1-9]\d{0,2}([. ''\x{a0}\x{202f}]\d{3})+(,\d*)?')
                 THEN regexp_replace(n, '[^\d,+-]', '', 'g') ELSE n END, ',', '.'))[1];

{# The date and the time of day, without weekday, zone or offset. #}
CREATE MACRO time_parts(text) AS regexp_extract(
    regexp_replace(upper(tidy(text)), '[\s\x{a0}\x{202f}]+', ' ', 'g'),
    '^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?(.*?)(?:,?(?: AT | |T|_)'
    || '(\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([AP])\.?M\b\.?)?'
    || ' ?(?:Z|UTC|GMT|E[SD]?T|[A-Z]+/[A-Z_]+)? ?(?:[+-]\d\d(?::?\d\d)?)?)?$',
    ['day', 'clock', 'half']);

CREATE MACRO spaced(day) AS
    CASE WHEN regexp_matches(day, '\d') THEN regexp_replace(day, '[-/., ]+', ' ', 'g') END;

CREATE MACRO with_century(moment) AS
    CASE WHEN moment BETWEEN TIMESTAMP '1000-01-01' AND TIMESTAMP '9999-12-31' THEN moment END;

CREATE MACRO month_first(day) AS
    with_century(try_strptime(spaced(day), ['%m %d %y', '%m %d %Y']));

CREATE MACRO day_first(day) AS
    with_century(try_strptime(spaced(day), ['%d %m %y', '%d %m %Y']));

CREATE MACRO year_first(day) AS try_strptime(spaced(day), '%y %m %d');

{# The date that begins a text, if it could be read in more than one of those orders. #}
CREATE MACRO unordered_day(text) AS
    regexp_extract(tidy(text), '^\d\d?[-/.] ?\d\d?[-/.] ?(\d{4}|\d\d)');

CREATE MACRO plain_day(day) AS with_century(try_strptime(spaced(day),
    ['%d %b %y', '%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y', '%Y %b %d', '%Y %m %d', '%Y%m%d']));

CREATE MACRO time_of_day(clock, half) AS CASE
    WHEN clock = '' THEN 0
    WHEN half = '' THEN epoch_us(try_cast(replace(clock, ',', '.') AS TIME))
    WHEN hour(try_cast(replace(clock, ',', '.') AS TIME)) <= 12
        THEN epoch_us(try_cast(replace(clock, ',', '.') AS TIME)) % 43200000000
             + if(half = 'P', 43200000000, 0)
END;

{# A spreadsheet's day count, or seconds to nanoseconds since 1970: their ranges do not meet. #}
CREATE MACRO counted_time(number) AS make_timestamp(CAST(CASE
    WHEN number BETWEEN 36526 AND 60000 THEN round((number - 25569) * 86400) * 1e6
    WHEN number BETWEEN 1e9 AND 4e9 THEN round(number * 1e3) * 1e3
    WHEN number BETWEEN 1e12 AND 4e12 THEN number * 1e3
    WHEN number BETWEEN 1e15 AND 4e15 THEN number
    WHEN number BETWEEN 1e18 AND 4e18 THEN round(number / 1e3)
END AS BIGINT));

{# With no order known, a day is read only if just one reading exists. #}
CREATE MACRO any_time(text, date_order) AS coalesce(
    counted_time(try_cast(replace(text, ',', '.') AS DOUBLE)),
    list_transform([time_parts(text)], lambda part: coalesce(
        CASE
            WHEN date_order = 'month_first' THEN month_first(part.day)
            WHEN date_order = 'day_first' THEN day_first(part.day)
            WHEN date_order = 'year_first' THEN year_first(part.day)
            WHEN year_first(part.day) IS NULL AND coalesce(month_first(part.day) = day_first(part.day), true)
                THEN coalesce(month_first(part.day), day_first(part.day))
        END,
        plain_day(part.day)
    ) + to_microseconds(time_of_day(part.clock, part.half)))[1]
);

{# What follows the time of day, such as Z or -05:00. #}
CREATE MACRO zone_label(text) AS regexp_extract(tidy(text),
    '(?i)\d:\d\d[\d:.,]*[\s\x{a0}\x{202f}]*(?:[AP]\.?M\b\.?)?[\s\x{a0}\x{202f}]*(.*)', 1);

CREATE MACRO offset_of(label) AS list_transform(
    [regexp_extract(label, '([+-])(\d\d?):?(\d\d)?$', ['sign', 'hours', 'minutes'])],
    lambda part: to_minutes(coalesce(try_cast(part.sign || part.hours AS INT), 0) * 60
        + coalesce(try_cast(part.sign || part.minutes AS INT), 0)))[1];

{# The quick reading of a time leaves what it could misread to any_time. DuckDB's cast would
   ignore AM and PM, and take the word "epoch" for a time. #}
CREATE MACRO iso_time(text) AS CASE
    WHEN contains(text, 'M') OR contains(text, 'm') OR contains(text, 'p') OR contains(text, 'P') THEN NULL
    ELSE try_cast(text AS TIMESTAMP)
END;
