-- Of a contender whose server tapbench starts: its latest start.
alter table contenders add column load_ms real;
alter table contenders add column peak_memory_bytes integer;
alter table contenders add column server_failure text;
