-- Configuration and results as JSON text, and the search's checkpoint (see formats/).
CREATE TABLE documents (name TEXT PRIMARY KEY, body NOT NULL);

-- The outcomes of jobs, by key. A child's job is deleted once `programs` has its losses.
CREATE TABLE jobs (key BLOB PRIMARY KEY, outcomes BLOB NOT NULL) WITHOUT ROWID;

-- Every program that the search trained, in order. A program can have several rows.
CREATE TABLE programs (
    id INTEGER PRIMARY KEY,
    hash TEXT NOT NULL,
    parent TEXT,                    -- its hash; NULL for the start program
    mutation TEXT NOT NULL,
    island INTEGER NOT NULL,
    born INTEGER NOT NULL,          -- how many programs had been proposed by then
    source TEXT NOT NULL,           -- without its dead lines
    statements INTEGER NOT NULL,
    cost REAL NOT NULL,
    losses TEXT NOT NULL,           -- JSON: one for each finished task, cheapest first; null if diverged
    fitness REAL                    -- plus its round's seed offset; NULL if it diverged or was eliminated
);

-- Each index but the last starts with the row's segment of 2^17 programs. Inserts then touch only a few
-- megabytes of it, so their time does not grow with the run. A query searches every segment.
CREATE INDEX programs_by_hash ON programs (id >> 17, hash);
CREATE INDEX programs_by_fitness ON programs (id >> 17, fitness) WHERE fitness IS NOT NULL;
CREATE INDEX programs_by_length ON programs (id >> 17, statements, fitness) WHERE fitness IS NOT NULL;
CREATE INDEX programs_by_cost ON programs (id >> 17, cost, fitness) WHERE fitness IS NOT NULL;
-- Covers the scan of all scores, which then reads no source text.
CREATE INDEX programs_by_birth ON programs (born, island, statements, fitness);
