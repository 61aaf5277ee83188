create table sessions (
  id integer primary key autoincrement,
  client text not null,
  started_at text not null,
  title text,
  -- Between databases a session is known by the uid of the exchange that began it.
  uid text,
  -- A hash of the client, the trial and the agent's own id for the session.
  mark integer
);
create index sessions_by_uid on sessions (uid);
create index sessions_by_mark on sessions (mark) where mark is not null;

alter table conversations add column session_id integer references sessions (id);
alter table conversations add column parent_id integer references conversations (id);
alter table conversations add column kind text not null default 'main';
alter table exchanges add column compaction text;

-- Each conversation so far becomes a session with the same id. Grouping them means reading every body, which is left
-- to `findings --recheck`.
insert into sessions (id, client, started_at, title, uid)
select id, client, started_at, title,
  ifnull(uid, (select uid from exchanges where conversation_id = c.id order by id limit 1))
from conversations c;
update conversations set session_id = id;
create index conversations_by_session on conversations (session_id, kind);
create index conversations_by_parent on conversations (parent_id) where parent_id is not null;

-- An old title may be the start of a block that the agent put before the user's words. `rest` takes off one block a
-- step, and the title is the first user message of which something is left.
with recursive
  tags (opening, closing) as (
    values ('<system-reminder>', '</system-reminder>'), ('<environment_context>', '</environment_context>'),
      ('<user_instructions>', '</user_instructions>'), ('# AGENTS.md instructions', '</INSTRUCTIONS>')),
  rest (id, position, text) as (
    select s.id, j.key, ltrim(m.text, char(9, 10, 13, 32))
    from sessions s
    cross join requests r on r.exchange_id = (select min(id) from exchanges where conversation_id = s.id)
    cross join json_each(r.message_ids) j cross join messages m on m.id = j.value
    where exists (select 1 from tags where s.title glob opening || '*') and j.key < 16 and m.role = 'user'
    union all
    select id, position, ltrim(substr(text, instr(text, closing) + length(closing)), char(9, 10, 13, 32))
    from rest cross join tags where substr(text, 1, length(opening)) = opening and instr(text, closing)),
  typed (id, position, line) as (
    select id, min(position),
      rtrim(replace(replace(replace(substr(text, 1, 200), char(13), ''), char(10), ' '), char(9), ' '))
    from rest where text != '' and not exists (select 1 from tags where substr(text, 1, length(opening)) = opening)
    group by id)
update sessions set title = iif(length(line) > 120, substr(line, 1, 119) || '…', line)
from typed where typed.id = sessions.id;

-- A recorder of the earlier release may still be running. It names no session.
create trigger conversation_without_session after insert on conversations when new.session_id is null begin
  insert into sessions (client, started_at, title, uid)
  values (new.client, new.started_at, new.title, (select uid from exchanges where id = new.latest_exchange_id));
  update conversations set session_id = last_insert_rowid() where id = new.id;
end;

create index exchanges_by_upstream on exchanges (upstream, id);
