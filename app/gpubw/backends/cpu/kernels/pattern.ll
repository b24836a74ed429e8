; Fill a thread's slice with a repeating pattern of 4-byte words, and check it against one.
;
; The job, as 8-byte words:
;   0 words   1 count   2 pattern   3 period   4 phase of the first word
;   5 out: words that are right   6 out: index of the first wrong word, or count

%Job = type {ptr, i64, ptr, i64, i64}

define void @fill_pattern(ptr %job) {
entry:
  %fields = load %Job, ptr %job
  %words = extractvalue %Job %fields, 0
  %count = extractvalue %Job %fields, 1
  %pattern = extractvalue %Job %fields, 2
  %period = extractvalue %Job %fields, 3
  %first_phase = extractvalue %Job %fields, 4
  br label %test
test:
  %i = phi i64 [0, %entry], [%next, %run]
  %phase = phi i64 [%first_phase, %entry], [0, %run]
  %left = sub i64 %count, %i
  %more = icmp ne i64 %left, 0
  br i1 %more, label %run, label %done
run:
  %rest_of_period = sub i64 %period, %phase
  %length = call i64 @llvm.umin.i64(i64 %left, i64 %rest_of_period)
  %bytes = mul i64 %length, 4
  %to = getelementptr i32, ptr %words, i64 %i
  %from = getelementptr i32, ptr %pattern, i64 %phase
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %bytes, i1 false)
  %next = add i64 %i, %length
  br label %test
done:
  ret void
}

; Counts the words that are right, so that a slice that is never checked cannot pass.
define void @compare_pattern(ptr %job) {
entry:
  %fields = load %Job, ptr %job
  %words = extractvalue %Job %fields, 0
  %count = extractvalue %Job %fields, 1
  %pattern = extractvalue %Job %fields, 2
  %period = extractvalue %Job %fields, 3
  %first_phase = extractvalue %Job %fields, 4
  br label %skim
; Whole periods that match are skipped by memcmp. From the first that does not, word by word.
skim:
  %skimmed = phi i64 [0, %entry], [%next_skimmed, %skim_period]
  %skim_phase = phi i64 [%first_phase, %entry], [0, %skim_period]
  %left = sub i64 %count, %skimmed
  %any_left = icmp ne i64 %left, 0
  br i1 %any_left, label %skim_period, label %test
skim_period:
  %rest_of_period = sub i64 %period, %skim_phase
  %length = call i64 @llvm.umin.i64(i64 %left, i64 %rest_of_period)
  %bytes = mul i64 %length, 4
  %actuals = getelementptr i32, ptr %words, i64 %skimmed
  %expecteds = getelementptr i32, ptr %pattern, i64 %skim_phase
  %difference = call i32 @memcmp(ptr %actuals, ptr %expecteds, i64 %bytes)
  %next_skimmed = add i64 %skimmed, %length
  %equal = icmp eq i32 %difference, 0
  br i1 %equal, label %skim, label %test
test:
  %i = phi i64 [%skimmed, %skim], [%skimmed, %skim_period], [%next, %word]
  %phase = phi i64 [%skim_phase, %skim], [%skim_phase, %skim_period], [%next_phase, %word]
  %right = phi i64 [%skimmed, %skim], [%skimmed, %skim_period], [%next_right, %word]
  %first_wrong = phi i64 [%count, %skim], [%count, %skim_period], [%next_first_wrong, %word]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %word, label %done
word:
  %actual_at = getelementptr i32, ptr %words, i64 %i
  %expected_at = getelementptr i32, ptr %pattern, i64 %phase
  %actual = load i32, ptr %actual_at
  %expected = load i32, ptr %expected_at
  %same = icmp eq i32 %actual, %expected
  %one_if_same = zext i1 %same to i64
  %next_right = add i64 %right, %one_if_same
  %wrong_at = select i1 %same, i64 %count, i64 %i
  %next_first_wrong = call i64 @llvm.umin.i64(i64 %first_wrong, i64 %wrong_at)
  %next = add i64 %i, 1
  %stepped = add i64 %phase, 1
  %wrapped = icmp eq i64 %stepped, %period
  %next_phase = select i1 %wrapped, i64 0, i64 %stepped
  br label %test
done:
  %right_out = getelementptr i64, ptr %job, i64 5
  %first_wrong_out = getelementptr i64, ptr %job, i64 6
  store i64 %right, ptr %right_out
  store i64 %first_wrong, ptr %first_wrong_out
  ret void
}

declare i32 @memcmp(ptr, ptr, i64)
declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
