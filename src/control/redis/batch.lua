-- One turn of the gateway, as one atomic step. ARGV is a header and then operations, each a name
-- and its arguments. Returns a character for each operation: 1 where it answered yes.

local prefix, handler, run, serial = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
-- Seconds, as text: Redis would format a number anew for every call.
local day, three_days = '86400', '259200'
local most_replies = 1000
local call, try = redis.call, redis.pcall

-- A batch whose answer was lost comes again, and must not be carried out twice.
local receipt = prefix .. 'batch:' .. run
local last = call('HMGET', receipt, 'serial', 'answers')
if last[1] and tonumber(last[1]) >= serial then
  return last[2]
end
call('HSET', receipt, 'serial', ARGV[4], 'answers', '')
call('EXPIRE', receipt, day)

-- Clients touch these lists, and one that spoils its own must not stop the others'.
local function store(cid, entry)
  local list = prefix .. 'messages:' .. cid
  local length = try('RPUSH', list, entry)
  if length == 1 then
    call('EXPIRE', list, day)
  elseif type(length) == 'number' and length > 1 + most_replies then
    call('RPOP', list)
  end
  return length
end

-- Whether anyone heard.
local function publish(cid, reply)
  return call('PUBLISH', prefix .. 'response:' .. cid, reply) > 0
end

local function refusal_key(cid, fingerprint)
  return prefix .. 'refused:' .. fingerprint .. ':' .. cid
end

-- The handlers that have refused anything lately. With no other among them, nothing is looked up.
local refusers = prefix .. 'refused:by'
local others_refuse = call('SCARD', refusers) > call('SISMEMBER', refusers, handler)

local function refused_elsewhere(cid, fingerprint)
  local refuser = others_refuse and call('GET', refusal_key(cid, fingerprint))
  return refuser and refuser ~= handler
end

local operations = {store = store, publish = publish}

function operations.reply(cid, reply)
  store(cid, reply)
  return publish(cid, reply)
end

local won = {}

-- Whether this handler is to send it. `keep` follows in the same step, so a handler that dies
-- before queueing the request finds its ticket when it starts again.
function operations.claim(cid, fingerprint, entry, ticket)
  if refused_elsewhere(cid, fingerprint)
    or not call('SET', prefix .. 'claim:' .. cid, handler, 'NX', 'EX', day) then
    return false
  end
  won[#won + 1] = ticket
  -- Earlier refusals of the cid make way.
  if store(cid, entry) ~= 1 then
    call('DEL', prefix .. 'messages:' .. cid)
    store(cid, entry)
  end
  return true
end

-- The tickets won since the last call, as the lines of one member: a member costs more than a claim.
function operations.keep(journal, ends)
  if won[1] then
    call('ZADD', prefix .. 'live:' .. journal, ends, table.concat(won, '\n'))
    won = {}
  end
end

-- A dash before a ticket cancels it. Both have one score, and so go together.
function operations.forget(journal, ends, ticket)
  call('ZADD', prefix .. 'live:' .. journal, ends, '-' .. ticket)
end

-- Whether it was this handler's to tell, and nobody heard.
function operations.refuse(cid, fingerprint, seconds, foreign_session, reply)
  local owner = call('GET', prefix .. 'session:' .. foreign_session)
  if (owner and owner ~= handler)
    or refused_elsewhere(cid, fingerprint)
    or call('EXISTS', prefix .. 'claim:' .. cid) > 0 then
    return false
  end
  call('SET', refusal_key(cid, fingerprint), handler, 'EX', seconds)
  call('SADD', refusers, handler)
  call('EXPIRE', refusers, day)
  if cid == '' then
    call('PUBLISH', prefix .. 'error', reply)
    return false
  end
  return not operations.reply(cid, reply)
end

function operations.acknowledge(entry)
  try('XACK', prefix .. 'requests', handler, entry)
end

function operations.advance(journal, position, time)
  call('SET', prefix .. 'cursor:' .. journal, position, 'EX', three_days)
  call('ZREMRANGEBYSCORE', prefix .. 'live:' .. journal, '-inf', '(' .. time)
  call('EXPIRE', prefix .. 'live:' .. journal, three_days)
end

function operations.announce(session)
  call('SET', prefix .. 'session:' .. session, handler, 'EX', day)
end

local arities = {
  store = 2, publish = 2, reply = 2, claim = 4, keep = 2, forget = 3, refuse = 5,
  acknowledge = 1, advance = 3, announce = 1,
}
local answers, at, count = {}, 5, #ARGV
while at <= count do
  local name = ARGV[at]
  local last_argument = at + arities[name]
  answers[#answers + 1] = operations[name](unpack(ARGV, at + 1, last_argument)) and '1' or '0'
  at = last_argument + 1
end
answers = table.concat(answers)
call('HSET', receipt, 'answers', answers)
return answers
