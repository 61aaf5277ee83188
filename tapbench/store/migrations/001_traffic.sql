create table exchanges (
  id integer primary key autoincrement,
  uid text not null unique,
  trial_id integer references trials (id),
  started_at text not null,
  client text not null,
  upstream text not null,
  origin text not null,
  method text not null,
  path text not null,
  dialect text,
  model text,
  served_model text,
  stream integer,
  status integer,
  outcome text not null,
  conversation_id integer references conversations (id),
  system_chars integer,
  has_tools integer,
  tools_count integer,
  tools_chars integer,
  tool_calls_count integer,
  finish_reason text,
  prompt_tokens integer,
  cached_tokens integer,
  completion_tokens integer,
  ttft_ms real,
  latency_ms real,
  prompt_ms real,
  generation_ms real,
  cost_usd real,
  messages_count integer,
  tool_list_id integer references tool_lists (id),
  previous_id integer references exchanges (id),
  request_bytes integer not null,
  response_bytes integer,
  upstream_url text not null,
  query text not null,
  reply_id text,
  writer text not null,
  -- A coarse hash of the request, by which playback finds it; see store/playback.py.
  request_key integer,
  -- Ids rise as requests start; this rises as they end, so that a follower misses no row that ends late.
  end_order integer,
  -- Long text comes last, so that a scan of the figures above need not read past it.
  server_timings text,
  error text,
  parse_error text,
  content text,
  reasoning text
);
create index exchanges_by_time on exchanges (started_at);
-- A row may hold a long reply. These three let the common filters go through a year's traffic without reading rows.
create index exchanges_by_client on exchanges (client, id, started_at);
create index exchanges_in_brief on exchanges (id, origin, model, served_model);
create index exchanges_failed on exchanges (id)
where (outcome not in ('complete', 'running') or status >= 400 or error is not null);
create index exchanges_by_conversation on exchanges (conversation_id) where conversation_id is not null;
create index exchanges_by_trial on exchanges (trial_id) where trial_id is not null;
create index exchanges_by_request on exchanges (request_key);
create index exchanges_by_end on exchanges (end_order);
create index exchanges_by_response_id on exchanges (reply_id) where dialect = 'responses';

create table tool_calls (
  exchange_id integer not null references exchanges (id),
  position integer not null,
  call_id text,
  name text,
  arguments text not null,
  -- A custom tool takes plain text, not JSON.
  freeform integer not null default 0,
  unique (exchange_id, position)
);
create index tool_calls_by_name on tool_calls (name);

create table conversations (
  id integer primary key autoincrement,
  client text not null,
  started_at text not null,
  title text,
  exchanges_count integer not null,
  latest_exchange_id integer not null references exchanges (id),
  -- Between databases a conversation is known by the uid of its first exchange. This holds that uid where the
  -- exchange may be missing: after an import or a removal.
  uid text
);
create unique index conversations_by_uid on conversations (uid) where uid is not null;

-- Hashes of each conversation's latest request; record/threading.py says what they mean.
create table thread_marks (
  conversation_id integer primary key references conversations (id),
  exchange_id integer not null,
  scope integer not null,
  head integer,
  stem integer,
  tail integer,
  system integer not null,
  last_call integer,
  before_last_call integer,
  usable integer
);
create index thread_marks_by_scope on thread_marks (scope, exchange_id);
create index thread_marks_by_head on thread_marks (head, exchange_id);
create index thread_marks_by_stem on thread_marks (stem, exchange_id) where stem is not null;
create index thread_marks_by_call on thread_marks (last_call) where last_call is not null;

create table messages (
  id integer primary key autoincrement,
  hash blob not null unique,
  first_exchange_id integer not null references exchanges (id),
  role text not null,
  call_id text,
  name text,
  attachments text,
  calls text,
  text text not null,
  reasoning text
);

create table tool_lists (
  id integer primary key autoincrement,
  hash blob not null unique,
  definitions text not null
);

-- Runs of request bytes that come again and again, each stored once, compressed.
create table pieces (
  id integer primary key autoincrement,
  hash blob not null unique,
  data blob not null
);

-- `rest` holds the headers, and the body's bytes around its pieces. store/bodies.py has the format of the blobs.
create table requests (
  exchange_id integer primary key references exchanges (id),
  message_ids text not null,
  piece_ids text not null,
  sha256 blob not null,
  rest blob not null
);

-- The headers, and the body as it came in each network read, with the time of each.
create table responses (
  exchange_id integer primary key references exchanges (id),
  data blob not null
);

-- Traffic that was relayed and could not be recorded.
create table gaps (
  uid text primary key,
  noted_at text not null,
  exchanges integer not null,
  reason text not null
);

create table counters (name text primary key, value integer not null) without rowid;
insert into counters values ('end_order', 0);

create view request_messages as
select r.exchange_id, j.key as position, m.id as message_id, m.role, m.text, m.reasoning, m.calls, m.call_id, m.name
from requests r, json_each(r.message_ids) j
join messages m on m.id = j.value;

create view tools as
select l.id as tool_list_id, j.key as position,
  json_extract(j.value, '$.name') as name,
  json_extract(j.value, '$.description') as description,
  json_extract(j.value, '$.parameters') as parameters,
  json_extract(j.value, '$.chars') as chars
from tool_lists l, json_each(l.definitions) j;
