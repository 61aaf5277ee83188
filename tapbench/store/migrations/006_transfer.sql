-- How far one selection has been sent to one OTLP receiver. `name` is a hash of the two.
create table bookmarks (name text primary key, since text not null, end_order integer not null) without rowid;
