; The thread pool. A worker spins for a while after each job, then sleeps on a lock. The caller
; takes back any part that a worker has not begun, so it never waits for one to wake. A worker that
; did its last part gets a moment's grace first, since the part's data lies in that worker's cache.

; A slot: state (0 idle, 1 posted, 2 running), kernel, table, part, parts, asleep, lock; then, on
; a cache line that only the caller uses, the grace in spins.
%slot = type { i64, ptr, ptr, i64, i64, i64, ptr, [9 x i64], i64, [15 x i64] }
; The pool: workers started, whether a caller is using them, their slots.
%pool = type { i64, i64, [14 x i64], [$workers x %slot] }

@kf_pool = global %pool zeroinitializer, align 128

declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i64 @PyThread_start_new_thread(ptr, ptr)
declare i32 @sched_yield()

define internal void @work(ptr %slot) nounwind {
entry:
  %kernel.at = getelementptr %slot, ptr %slot, i64 0, i32 1
  %table.at = getelementptr %slot, ptr %slot, i64 0, i32 2
  %part.at = getelementptr %slot, ptr %slot, i64 0, i32 3
  %parts.at = getelementptr %slot, ptr %slot, i64 0, i32 4
  %asleep.at = getelementptr %slot, ptr %slot, i64 0, i32 5
  %lock.at = getelementptr %slot, ptr %slot, i64 0, i32 6
  br label %rested
rested:
  br label %spin
spin:
  %spins = phi i64 [0, %rested], [%spins.next, %idle]
  %state = load atomic i64, ptr %slot monotonic, align 8
  %posted = icmp eq i64 %state, 1
  br i1 %posted, label %claim, label %idle
claim:
  %likely.table = load atomic ptr, ptr %table.at unordered, align 8
  %second.line = getelementptr i8, ptr %likely.table, i64 64
  call void @llvm.prefetch.p0(ptr %likely.table, i32 0, i32 3, i32 1)
  call void @llvm.prefetch.p0(ptr %second.line, i32 0, i32 3, i32 1)
  %claimed = cmpxchg ptr %slot, i64 1, i64 2 acquire monotonic
  %mine = extractvalue { i64, i1 } %claimed, 1
  br i1 %mine, label %run, label %rested
run:
  %kernel = load ptr, ptr %kernel.at
  %table = load ptr, ptr %table.at
  %part = load i64, ptr %part.at
  %parts = load i64, ptr %parts.at
  call void %kernel(ptr %table, i64 %part, i64 %parts)
  store atomic i64 0, ptr %slot release, align 8
  br label %rested
idle:
  $pause
  %spins.next = add i64 %spins, 1
  %patient = icmp ult i64 %spins.next, $spins
  br i1 %patient, label %spin, label %drowsy
drowsy:
  store atomic i64 1, ptr %asleep.at seq_cst, align 8
  %late = load atomic i64, ptr %slot seq_cst, align 8
  %missed = icmp eq i64 %late, 1
  br i1 %missed, label %retract, label %sleep
retract:
  ; If the caller has cleared the flag, it releases the lock, and that release must be used up.
  %flag = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %unseen = icmp eq i64 %flag, 1
  br i1 %unseen, label %rested, label %sleep
sleep:
  %lock = load ptr, ptr %lock.at
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %rested
}

; Starts workers until there are `threads` with the caller. The caller holds the GIL.
define void @kf_start_workers(i64 %threads) nounwind {
entry:
  br label %count
count:
  %started = load atomic i64, ptr @kf_pool monotonic, align 8
  %next = add i64 %started, 1
  %wanted = icmp slt i64 %next, %threads
  %room = icmp slt i64 %started, $workers
  %more = and i1 %wanted, %room
  br i1 %more, label %allocate, label %done
allocate:
  %lock = call ptr @PyThread_allocate_lock()
  %no.lock = icmp eq ptr %lock, null
  br i1 %no.lock, label %done, label %start
start:
  %slot = getelementptr %pool, ptr @kf_pool, i64 0, i32 3, i64 %started
  %lock.at = getelementptr %slot, ptr %slot, i64 0, i32 6
  store ptr %lock, ptr %lock.at
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  ; A thread that fails to start still counts: its parts are taken back like a sleeper's.
  call i64 @PyThread_start_new_thread(ptr @work, ptr %slot)
  store atomic i64 %next, ptr @kf_pool release, align 8
  br label %count
done:
  ret void
}

; Runs a kernel in up to `wanted` parts; in one, if another caller is using the workers.
define void @kf_share(ptr %kernel, ptr %table, i64 %wanted) nounwind {
entry:
  %busy.at = getelementptr %pool, ptr @kf_pool, i64 0, i32 1
  %started = load atomic i64, ptr @kf_pool acquire, align 8
  %threads = add i64 %started, 1
  %parts = call i64 @llvm.smin.i64(i64 %wanted, i64 %threads)
  %several = icmp sgt i64 %parts, 1
  br i1 %several, label %enter, label %alone
enter:
  %busy = atomicrmw xchg ptr %busy.at, i64 1 acquire
  %free = icmp eq i64 %busy, 0
  br i1 %free, label %post, label %alone
alone:
  call void %kernel(ptr %table, i64 0, i64 1)
  ret void
post:
  %worker = phi i64 [0, %enter], [%part, %posted]
  %part = add i64 %worker, 1
  %slot = getelementptr %pool, ptr @kf_pool, i64 0, i32 3, i64 %worker
  %kernel.at = getelementptr %slot, ptr %slot, i64 0, i32 1
  %table.at = getelementptr %slot, ptr %slot, i64 0, i32 2
  %part.at = getelementptr %slot, ptr %slot, i64 0, i32 3
  %parts.at = getelementptr %slot, ptr %slot, i64 0, i32 4
  %asleep.at = getelementptr %slot, ptr %slot, i64 0, i32 5
  store ptr %kernel, ptr %kernel.at
  store ptr %table, ptr %table.at
  store i64 %part, ptr %part.at
  store i64 %parts, ptr %parts.at
  store atomic i64 1, ptr %slot seq_cst, align 8
  %asleep = load atomic i64, ptr %asleep.at seq_cst, align 8
  %awake = icmp eq i64 %asleep, 0
  br i1 %awake, label %posted, label %rouse
rouse:
  %flag = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %woke.itself = icmp eq i64 %flag, 0
  br i1 %woke.itself, label %posted, label %wake
wake:
  %lock.at = getelementptr %slot, ptr %slot, i64 0, i32 6
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %posted
posted:
  %post.next = add i64 %part, 1
  %post.more = icmp slt i64 %post.next, %parts
  br i1 %post.more, label %post, label %own
own:
  call void %kernel(ptr %table, i64 0, i64 %parts)
  br label %collect
collect:
  %other = phi i64 [0, %own], [%other.part, %collected]
  %other.part = add i64 %other, 1
  %other.slot = getelementptr %pool, ptr @kf_pool, i64 0, i32 3, i64 %other
  %grace.at = getelementptr %slot, ptr %other.slot, i64 0, i32 8
  %grace = load i64, ptr %grace.at
  br label %wait
wait:
  %spins = phi i64 [0, %collect], [%spins.next, %pause], [%spins.next, %yield]
  %state = load atomic i64, ptr %other.slot acquire, align 8
  switch i64 %state, label %pause [i64 0, label %finished  i64 1, label %unclaimed]
unclaimed:
  %overdue = icmp uge i64 %spins, %grace
  br i1 %overdue, label %take, label %pause
take:
  %taken = cmpxchg ptr %other.slot, i64 1, i64 0 monotonic monotonic
  %mine = extractvalue { i64, i1 } %taken, 1
  br i1 %mine, label %stand.in, label %pause
stand.in:
  store i64 0, ptr %grace.at
  call void %kernel(ptr %table, i64 %other.part, i64 %parts)
  br label %collected
pause:
  $pause
  %spins.next = add i64 %spins, 1
  %patient = icmp ult i64 %spins.next, $spins
  br i1 %patient, label %wait, label %yield
yield:
  ; The worker may have lost its core, perhaps to this thread.
  call i32 @sched_yield()
  br label %wait
finished:
  store i64 $grace, ptr %grace.at
  br label %collected
collected:
  %collect.next = add i64 %other.part, 1
  %collect.more = icmp slt i64 %collect.next, %parts
  br i1 %collect.more, label %collect, label %leave
leave:
  store atomic i64 0, ptr %busy.at release, align 8
  ret void
}
