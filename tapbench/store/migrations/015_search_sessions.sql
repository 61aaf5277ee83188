-- A message or a tool list is stored once, however many conversations hold it. These rows say where each one enters
-- a conversation, so that search finds them all. `text_id` is a message's id, or a tool list's id made negative.
create table search_uses (
  exchange_id integer not null,
  text_id integer not null,
  primary key (exchange_id, text_id)
) without rowid;

-- What a request holds and the one before it did not. Most only append, and then the shared start is not even parsed.
create view search_new_texts as
select e.id as exchange_id, j.value as text_id
from exchanges e cross join requests r on r.exchange_id = e.id
left join exchanges p on p.id = e.previous_id and p.conversation_id = e.conversation_id
left join requests earlier on earlier.exchange_id = p.id
cross join json_each(iif(substr(r.message_ids, 1, length(earlier.message_ids)) = replace(earlier.message_ids, ']', ','),
                         '[' || substr(r.message_ids, length(earlier.message_ids) + 1), r.message_ids)) j
where e.conversation_id is not null
  and not instr(',' || trim(ifnull(earlier.message_ids, ''), '[]') || ',', ',' || j.value || ',')
union all
select e.id, -e.tool_list_id
from exchanges e left join exchanges p on p.id = e.previous_id and p.conversation_id = e.conversation_id
where e.conversation_id is not null and e.tool_list_id is not null and e.tool_list_id is not p.tool_list_id;

-- The view's rows, by cheaper tests: a shared start is found by sort order, and most ids are not in the earlier list
-- even as digits.
insert or ignore into search_uses
select e.id, j.value
from exchanges e cross join requests r on r.exchange_id = e.id
left join exchanges p on p.id = e.previous_id and p.conversation_id = e.conversation_id
left join requests earlier on earlier.exchange_id = p.id
cross join json_each(iif(
  r.message_ids > rtrim(earlier.message_ids, ']') || ',' and r.message_ids < rtrim(earlier.message_ids, ']') || '-',
  '[' || substr(r.message_ids, length(earlier.message_ids) + 1), r.message_ids)) j
where e.conversation_id is not null and (
  earlier.message_ids is null or not instr(earlier.message_ids, j.value)
  or not instr(',' || trim(earlier.message_ids, '[]') || ',', ',' || j.value || ','));
insert or ignore into search_uses
select e.id, -e.tool_list_id
from exchanges e left join exchanges p on p.id = e.previous_id and p.conversation_id = e.conversation_id
where e.conversation_id is not null and e.tool_list_id is not null and e.tool_list_id is not p.tool_list_id;
create index search_uses_by_text on search_uses (text_id);

create trigger search_request_added after insert on requests begin
  insert into search_uses select distinct * from search_new_texts where exchange_id = new.exchange_id
  on conflict do nothing;
end;
create trigger search_request_changed after update of message_ids on requests
when old.message_ids != new.message_ids begin
  delete from search_uses where exchange_id = new.exchange_id;
  insert into search_uses select distinct * from search_new_texts where exchange_id = new.exchange_id;
end;
create trigger search_request_placed after update of conversation_id, previous_id, tool_list_id on exchanges
when (old.conversation_id, old.previous_id, old.tool_list_id) is not (new.conversation_id, new.previous_id, new.tool_list_id)
begin
  delete from search_uses where exchange_id = new.id;
  insert into search_uses select distinct * from search_new_texts where exchange_id = new.id;
end;
create trigger search_request_gone after delete on exchanges begin
  delete from search_uses where exchange_id = old.id;
end;

create view search_tool_texts as
select id, replace(replace(replace(replace(replace(replace(definitions,
  '{"name":', ' '), ',"description":', ' '), ',"parameters":', ' '), ',"chars":', ' '), '\n', ' '), '\t', ' ') as text
from tool_lists;

create virtual table search_tools using fts5 (
  text, content = search_tool_texts, content_rowid = id, detail = none, columnsize = 0,
  tokenize = 'unicode61 remove_diacritics 2'
);
insert into search_tools (search_tools) values ('rebuild');

create trigger search_tools_added after insert on tool_lists begin
  insert into search_tools (rowid, text) select id, text from search_tool_texts where id = new.id;
end;
create trigger search_tools_changing before update on tool_lists begin
  insert into search_tools (search_tools, rowid, text) select 'delete', id, text from search_tool_texts where id = old.id;
end;
create trigger search_tools_changed after update on tool_lists begin
  insert into search_tools (rowid, text) select id, text from search_tool_texts where id = new.id;
end;
create trigger search_tools_going before delete on tool_lists begin
  insert into search_tools (search_tools, rowid, text) select 'delete', id, text from search_tool_texts where id = old.id;
end;

create index sessions_by_time on sessions (started_at);
