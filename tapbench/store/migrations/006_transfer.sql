-- Between databases a conversation is known by the uid of its first exchange. This holds that uid where the exchange
-- may be missing: after an import or a removal.
alter table conversations add column uid text;
create unique index conversations_by_uid on conversations (uid) where uid is not null;

-- A file chose this run's commands, URLs and key names, so this machine never executes it.
alter table runs add column imported integer not null default 0;

-- How far one selection has been sent to one OTLP receiver. `name` is a hash of the two.
create table bookmarks (name text primary key, since text not null, end_order integer not null) without rowid;
