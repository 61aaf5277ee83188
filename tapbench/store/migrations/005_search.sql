-- Full-text search. The indexes hold words alone, with no copy of the text and no positions, and triggers keep them
-- true whoever writes. A deleted text's words stay in the file until an index is told to 'optimize'.

-- Arguments are JSON, in which an escaped line break would stick to the word after it.
create view search_message_texts as
select id, text || ' ' || ifnull(reasoning, '') || ' ' || ifnull(
  replace(replace(replace(replace(replace(replace(calls,
    '{"id":', ' '), ',"name":', ' '), ',"arguments":', ' '), ',"freeform":false}', ' '), '\\n', ' '), '\\t', ' '),
  '') as text
from messages;

create virtual table search_messages using fts5 (
  text, content = search_message_texts, content_rowid = id, detail = none, columnsize = 0,
  tokenize = 'unicode61 remove_diacritics 2'
);

create trigger search_message_added after insert on messages begin
  insert into search_messages (rowid, text) select id, text from search_message_texts where id = new.id;
end;
create trigger search_message_changing before update of id, text, reasoning, calls on messages begin
  insert into search_messages (search_messages, rowid, text)
  select 'delete', id, text from search_message_texts where id = old.id;
end;
create trigger search_message_changed after update of id, text, reasoning, calls on messages begin
  insert into search_messages (rowid, text) select id, text from search_message_texts where id = new.id;
end;
create trigger search_message_going before delete on messages begin
  insert into search_messages (search_messages, rowid, text)
  select 'delete', id, text from search_message_texts where id = old.id;
end;

-- A reply is indexed until the next request brings it back as a message. These are the parts that have not come back.
-- An id is the exchange's times 4096, plus 0 for the content, 1 for the reasoning, or 2 and a call's position.
create table search_parts (id integer primary key);

create view search_part_texts as
select id, case id % 4096
  when 0 then (select content from exchanges e where e.id = p.id / 4096)
  when 1 then (select reasoning from exchanges e where e.id = p.id / 4096)
  else (select ifnull(name, '') || ' ' || replace(replace(arguments, '\n', ' '), '\t', ' ') from tool_calls
        where exchange_id = p.id / 4096 and position = p.id % 4096 - 2)
  end as text
from search_parts p;

create virtual table search_replies using fts5 (
  text, content = search_part_texts, content_rowid = id, detail = none, columnsize = 0,
  tokenize = 'unicode61 remove_diacritics 2'
);

create trigger search_part_added after insert on search_parts begin
  insert into search_replies (rowid, text) select id, text from search_part_texts where id = new.id;
end;
create trigger search_part_going before delete on search_parts begin
  insert into search_replies (search_replies, rowid, text)
  select 'delete', id, text from search_part_texts where id = old.id;
end;

create trigger search_reply_added after insert on exchanges when coalesce(new.content, new.reasoning) is not null begin
  insert into search_parts select new.id * 4096 where new.content is not null;
  insert into search_parts select new.id * 4096 + 1 where new.reasoning is not null;
end;
create trigger search_reply_changing before update of content, reasoning on exchanges
when old.content is not new.content or old.reasoning is not new.reasoning begin
  delete from search_parts where id in (old.id * 4096, old.id * 4096 + 1);
end;
create trigger search_reply_changed after update of content, reasoning on exchanges
when old.content is not new.content or old.reasoning is not new.reasoning begin
  insert into search_parts select new.id * 4096 where new.content is not null;
  insert into search_parts select new.id * 4096 + 1 where new.reasoning is not null;
end;
create trigger search_reply_going before delete on exchanges begin
  delete from search_parts where id between old.id * 4096 and old.id * 4096 + 4095;
end;

create trigger search_call_added after insert on tool_calls when new.position < 4094 begin
  insert into search_parts values (new.exchange_id * 4096 + 2 + new.position);
end;
create trigger search_call_changing before update on tool_calls when old.position < 4094 begin
  delete from search_parts where id = old.exchange_id * 4096 + 2 + old.position;
end;
create trigger search_call_changed after update on tool_calls when new.position < 4094 begin
  insert into search_parts values (new.exchange_id * 4096 + 2 + new.position);
end;
create trigger search_call_going before delete on tool_calls when old.position < 4094 begin
  delete from search_parts where id = old.exchange_id * 4096 + 2 + old.position;
end;

-- Frameworks trim the text that they send back, and space its arguments their own way.
create trigger search_reply_came_back after update of previous_id on exchanges
when new.previous_id is not null and old.previous_id is null begin
  delete from search_parts where id between new.previous_id * 4096 and new.previous_id * 4096 + 4095 and exists (
    select 1 from exchanges e, requests r, json_each(r.message_ids) j cross join messages m on m.id = j.value
    where e.id = new.previous_id and r.exchange_id = new.id and j.key >= e.messages_count - 1
    and m.role = 'assistant' and case search_parts.id % 4096
      when 0 then instr(m.text, trim(e.content, char(32, 10)))
      when 1 then instr(m.reasoning, trim(e.reasoning, char(32, 10)))
      else exists (
        select 1 from tool_calls c, json_each(m.calls) back
        where c.exchange_id = e.id and c.position = search_parts.id % 4096 - 2
        and c.name is json_extract(back.value, '$.name')
        and replace(c.arguments, ' ', '') = replace(json_extract(back.value, '$.arguments'), ' ', ''))
      end);
end;

-- The message that stood for a reply may go with the request that brought it back.
create view search_reply_parts as
select id as exchange_id, id * 4096 as id from exchanges where content is not null
union all select id, id * 4096 + 1 from exchanges where reasoning is not null
union all select exchange_id, exchange_id * 4096 + 2 + position from tool_calls where position < 4094;

create trigger search_next_gone after delete on exchanges when old.previous_id is not null begin
  insert into search_parts select id from search_reply_parts r
  where exchange_id = old.previous_id and exists (select 1 from exchanges where id = old.previous_id)
  and not exists (select 1 from search_parts p where p.id = r.id);
end;
