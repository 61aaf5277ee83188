create table runs (
  id integer primary key autoincrement,
  uid text not null unique,
  kind text not null,
  started_at text not null,
  ended_at text,
  status text not null,
  repeats integer not null,
  settings text not null,
  -- A file chose this run's commands, URLs and key names, so this machine never executes it.
  imported integer not null default 0
);

-- `fingerprint` is a hash of the settings that shape an answer, so that changed ones are not pooled in silence.
create table contenders (
  run_id integer not null references runs (id),
  name text not null,
  target text not null,
  edits text not null,
  fingerprint text not null,
  unique (run_id, name)
);

-- Tasks of one `unit` belong to one conversation: they run in order, and count as one in an interval.
create table tasks (
  id integer primary key,
  run_id integer not null references runs (id),
  task text not null,
  unit text not null,
  source_exchange_id integer references exchanges (id),
  tags text not null,
  prompt text,
  spec text not null,
  unique (run_id, task)
);
create index tasks_by_unit on tasks (run_id, unit);
create index tasks_by_source on tasks (source_exchange_id) where source_exchange_id is not null;

create table trials (
  id integer primary key autoincrement,
  run_id integer not null references runs (id),
  task text not null,
  contender text not null,
  repeat integer not null,
  source_exchange_id integer references exchanges (id),
  status text not null,
  verdict text,
  passed integer,
  n_tools integer,
  duplicate_calls integer,
  parse_ok integer,
  hit_cap integer,
  latency_ms real,
  ttft_ms real,
  cold_start_ms real,
  prompt_tokens integer,
  completion_tokens integer,
  cost_usd real,
  -- The first trial that a contender answers may include loading the model, so its latency is set apart.
  warm_up integer not null default 0,
  -- An agent's own model calls are tied to its trial by this label and these times.
  client text,
  started_at text not null,
  ended_at text,
  reason text,
  error text,
  detail text,
  answer text,
  unique (run_id, task, contender, repeat)
);
create index trials_by_client on trials (client, started_at) where client is not null;
