// SVE's stores are marked by their enabled lanes, however long the processor's vectors are.
// RUN: %arm -O1 -march=armv9-a+sve2p1 -fno-discard-value-names %s > %t.ll
// RUN: %check < %t.ll
// RUN: llc %t.ll -o /dev/null

#include <arm_sve.h>

// CHECK-LABEL: @whole(
// CHECK: @llvm.vscale.
// CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 %
void whole(svint32_t* p, svint32_t v) { *p = v; }

// One mark serves if every lane is enabled, and otherwise a loop makes one for each.
// CHECK-LABEL: @narrowed(
// CHECK: [[FULL:%.+]] = call i1 @llvm.vector.reduce.and.nxv4i1(
// CHECK: [[WHOLE:%.+]] = select i1 [[FULL]], i64 %{{.+}}, i64 0
// CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 [[WHOLE]])
// CHECK: [[LANE:%.+]] = select i1 %{{.+}}, i64 2, i64 0
// CHECK: call {{.*}}@__snapshot_store(ptr %{{.+}}, i64 [[LANE]])
void narrowed(int16_t* p, svbool_t mask, svint32_t v) { svst1h_s32(mask, p, v); }

// CHECK-LABEL: @interleaved(
// CHECK: call {{.*}}@__snapshot_store(ptr %p,
// CHECK: [[LANE:%.+]] = select i1 %{{.+}}, i64 24, i64 0
// CHECK: call {{.*}}@__snapshot_store(ptr %{{.+}}, i64 [[LANE]])
void interleaved(double* p, svbool_t mask, svfloat64x3_t v) { svst3_f64(mask, p, v); }

// CHECK-LABEL: @by_index(
// CHECK: [[AT:%.+]] = sext <vscale x 4 x i32> %at to <vscale x 4 x i64>
// CHECK: getelementptr i16, ptr %p, <vscale x 4 x i64> [[AT]]
// CHECK: [[LANE:%.+]] = select i1 %{{.+}}, i64 2, i64 0
// CHECK: call {{.*}}@__snapshot_store(ptr %{{.+}}, i64 [[LANE]])
void by_index(int16_t* p, svbool_t mask, svint32_t at, svint32_t v) {
  svst1h_scatter_s32index_s32(mask, p, at, v);
}

// CHECK-LABEL: @by_offset(
// CHECK: [[AT:%.+]] = zext <vscale x 4 x i32> %at to <vscale x 4 x i64>
// CHECK: getelementptr i8, ptr %p, <vscale x 4 x i64> [[AT]]
// CHECK: call {{.*}}@__snapshot_store(
void by_offset(int32_t* p, svbool_t mask, svuint32_t at, svint32_t v) {
  svstnt1_scatter_u32offset_s32(mask, p, at, v);
}

// CHECK-LABEL: @by_address(
// CHECK: [[AT:%.+]] = inttoptr <vscale x 2 x i64> %at to <vscale x 2 x ptr>
// CHECK: getelementptr i8, <vscale x 2 x ptr> [[AT]], i64 40
// CHECK: call {{.*}}@__snapshot_store(
void by_address(svbool_t mask, svuint64_t at, svint64_t v) {
  svst1_scatter_u64base_offset_s64(mask, at, 40, v);
}

// CHECK-LABEL: @quadwords(
// CHECK: [[LANE:%.+]] = select i1 %{{.+}}, i64 16, i64 0
// CHECK: call {{.*}}@__snapshot_store(ptr %{{.+}}, i64 [[LANE]])
void quadwords(svbool_t mask, svuint64_t at, svint32_t v) { svst1q_scatter(mask, at, v); }

// Its predicate is a count, whose lanes the pass does not work out.
// CHECK-LABEL: @counted(
// CHECK: call {{.*}}@__snapshot_lend(ptr %p, ptr null,
// CHECK: call {{.*}}@__snapshot_take_back(ptr %p,
void counted(int32_t* p, svcount_t count, svint32x2_t v) { svst1_s32_x2(count, p, v); }

// CHECK-LABEL: @only_read(
// CHECK-NOT: __snapshot_granules
svint8_t only_read(const int8_t* p, svbool_t mask) {
  svprfb(mask, p, SV_PSTL1KEEP);
  return svldff1_s8(mask, p);
}
