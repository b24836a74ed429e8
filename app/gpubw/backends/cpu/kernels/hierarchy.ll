; Bandwidth and latency against the size of the working set.

; Adds up the 4-byte words of a thread's slice, again and again. Four cache lines make a step, each
; with a sum of its own, so that the loads and not the additions set the pace.
;
; The job, as 8-byte words:   0 slice   1 its steps   2 passes   3 out: the sum

define void @read_slice(ptr %job) {
entry:
  %fields = load {ptr, i64, i64}, ptr %job
  %slice = extractvalue {ptr, i64, i64} %fields, 0
  %steps = extractvalue {ptr, i64, i64} %fields, 1
  %passes = extractvalue {ptr, i64, i64} %fields, 2
  %end = getelementptr <64 x i32>, ptr %slice, i64 %steps
  %idle = icmp eq i64 %steps, 0
  br i1 %idle, label %done, label %pass
pass:
  %passes_left = phi i64 [%passes, %entry], [%fewer, %pass_end]
  %carried = phi <64 x i32> [zeroinitializer, %entry], [%next_sums, %pass_end]
  br label %step
step:
  %at = phi ptr [%slice, %pass], [%next, %step]
  %sums = phi <64 x i32> [%carried, %pass], [%next_sums, %step]
  %words = load <64 x i32>, ptr %at, align 64
  %next_sums = add <64 x i32> %sums, %words
  %next = getelementptr <64 x i32>, ptr %at, i64 1
  %more = icmp ne ptr %next, %end
  br i1 %more, label %step, label %pass_end
pass_end:
  %fewer = sub i64 %passes_left, 1
  %again = icmp ne i64 %fewer, 0
  br i1 %again, label %pass, label %done
done:
  %all = phi <64 x i32> [zeroinitializer, %entry], [%next_sums, %pass_end]
  %sum = call i32 @llvm.vector.reduce.add.v64i32(<64 x i32> %all)
  %wide = zext i32 %sum to i64
  %sum_out = getelementptr i64, ptr %job, i64 3
  store i64 %wide, ptr %sum_out
  ret void
}

; The job:   0 the first link   1 steps   2 out: the link that was reached
define void @chase_links(ptr %job) {
entry:
  %fields = load {ptr, i64}, ptr %job
  %first = extractvalue {ptr, i64} %fields, 0
  %steps = extractvalue {ptr, i64} %fields, 1
  br label %test
test:
  %at = phi ptr [%first, %entry], [%next, %step]
  %left = phi i64 [%steps, %entry], [%fewer, %step]
  %more = icmp ne i64 %left, 0
  br i1 %more, label %step, label %done
step:
  %next = load ptr, ptr %at
  %fewer = sub i64 %left, 1
  br label %test
done:
  %reached_out = getelementptr i64, ptr %job, i64 2
  store ptr %at, ptr %reached_out
  ret void
}

declare i32 @llvm.vector.reduce.add.v64i32(<64 x i32>)
