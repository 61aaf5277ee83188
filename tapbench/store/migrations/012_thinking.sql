-- Older rows get it from `findings --recheck`.
alter table exchanges add column thinking_ms real;
