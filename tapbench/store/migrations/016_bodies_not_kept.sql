-- Set only for a body that is not recorded whole: why, and its hash if none of it was kept.
alter table exchanges add column request_not_kept text;
alter table exchanges add column request_sha256 text;
alter table exchanges add column response_not_kept text;
alter table exchanges add column response_sha256 text;
