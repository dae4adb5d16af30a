#pragma once

#include <cstdint>
#include <string>

// MongoDB's names and numbers: drivers decide whether to retry by them.
// clang-format off
#define OSTRACA_ERROR_CODES(X) \
  X(InternalError, 1) \
  X(BadValue, 2) \
  X(NoSuchKey, 4) \
  X(GraphContainsCycle, 5) \
  X(HostUnreachable, 6) \
  X(HostNotFound, 7) \
  X(UnknownError, 8) \
  X(FailedToParse, 9) \
  X(UserNotFound, 11) \
  X(UnsupportedFormat, 12) \
  X(Unauthorized, 13) \
  X(TypeMismatch, 14) \
  X(Overflow, 15) \
  X(InvalidLength, 16) \
  X(ProtocolError, 17) \
  X(AuthenticationFailed, 18) \
  X(IllegalOperation, 20) \
  X(EmptyArrayOperation, 21) \
  X(InvalidBSON, 22) \
  X(AlreadyInitialized, 23) \
  X(LockTimeout, 24) \
  X(NamespaceNotFound, 26) \
  X(IndexNotFound, 27) \
  X(PathNotViable, 28) \
  X(NonExistentPath, 29) \
  X(InvalidPath, 30) \
  X(RoleNotFound, 31) \
  X(CannotBackfillArray, 34) \
  X(FileNotOpen, 38) \
  X(FileStreamFailed, 39) \
  X(ConflictingUpdateOperators, 40) \
  X(CursorNotFound, 43) \
  X(LockBusy, 46) \
  X(NoMatchingDocument, 47) \
  X(NamespaceExists, 48) \
  X(MaxTimeMSExpired, 50) \
  X(DollarPrefixedFieldName, 52) \
  X(InvalidIdField, 53) \
  X(NotSingleValueField, 54) \
  X(InvalidDBRef, 55) \
  X(EmptyFieldName, 56) \
  X(DottedFieldName, 57) \
  X(CommandNotFound, 59) \
  X(ShardKeyNotFound, 61) \
  X(WriteConcernTimeout, 64) \
  X(MultipleErrorsOccurred, 65) \
  X(ImmutableField, 66) \
  X(CannotCreateIndex, 67) \
  X(IndexAlreadyExists, 68) \
  X(ShardNotFound, 70) \
  X(ReplicaSetNotFound, 71) \
  X(InvalidOptions, 72) \
  X(InvalidNamespace, 73) \
  X(NodeNotFound, 74) \
  X(NoReplicationEnabled, 76) \
  X(UnknownReplWriteConcern, 79) \
  X(NoProgressMade, 82) \
  X(IndexOptionsConflict, 85) \
  X(IndexKeySpecsConflict, 86) \
  X(CannotSplit, 87) \
  X(NetworkTimeout, 89) \
  X(CallbackCanceled, 90) \
  X(ShutdownInProgress, 91) \
  X(InvalidReplicaSetConfig, 93) \
  X(NotYetInitialized, 94) \
  X(NotSecondary, 95) \
  X(OperationFailed, 96) \
  X(DBPathInUse, 98) \
  X(UnsatisfiableWriteConcern, 100) \
  X(NewReplicaSetConfigurationIncompatible, 103) \
  X(NodeNotElectable, 104) \
  X(InconsistentReplicaSetNames, 108) \
  X(ConfigurationInProgress, 109) \
  X(CannotInitializeNodeWithData, 110) \
  X(NotExactValueField, 111) \
  X(WriteConflict, 112) \
  X(CommandNotSupported, 115) \
  X(ConflictingOperationInProgress, 117) \
  X(NamespaceNotSharded, 118) \
  X(DocumentValidationFailure, 121) \
  X(CommandFailed, 125) \
  X(FailedToSatisfyReadPreference, 133) \
  X(ReadConcernMajorityNotAvailableYet, 134) \
  X(StaleTerm, 135) \
  X(CappedPositionLost, 136) \
  X(CursorInUse, 143) \
  X(ExceededMemoryLimit, 146) \
  X(MaxStalenessOutOfRange, 160) \
  X(ZoneStillInUse, 163) \
  X(ViewDepthLimitExceeded, 165) \
  X(CommandNotSupportedOnView, 166) \
  X(OptionNotSupportedOnView, 167) \
  X(InvalidPipelineOperator, 168) \
  X(CannotIndexParallelArrays, 171) \
  X(QueryPlanKilled, 175) \
  X(ZoneNotFound, 177) \
  X(RangeOverlapConflict, 178) \
  X(AmbiguousIndexKeyPattern, 181) \
  X(PrimarySteppedDown, 189) \
  X(NoShardingEnabled, 193) \
  X(InvalidIndexSpecificationOption, 197) \
  X(ShardingStateNotInitialized, 203) \
  X(ClusterTimeFailsRateLimiter, 205) \
  X(NoSuchSession, 206) \
  X(InvalidUUID, 207) \
  X(QueryFeatureNotAllowed, 224) \
  X(TransactionTooOld, 225) \
  X(CursorKilled, 237) \
  X(NotImplemented, 238) \
  X(SnapshotTooOld, 239) \
  X(ConversionFailure, 241) \
  X(SnapshotUnavailable, 246) \
  X(NoSuchTransaction, 251) \
  X(TransactionCommitted, 256) \
  X(TransactionTooLarge, 257) \
  X(InvalidResumeToken, 260) \
  X(TooManyLogicalSessions, 261) \
  X(ExceededTimeLimit, 262) \
  X(OperationNotSupportedInTransaction, 263) \
  X(TooManyFilesOpen, 264) \
  X(PreparedTransactionInProgress, 267) \
  X(IndexBuildAborted, 276) \
  X(ClientDisconnect, 279) \
  X(ChangeStreamFatalError, 280) \
  X(ChangeStreamHistoryLost, 286) \
  X(ChecksumMismatch, 288) \
  X(NoQueryExecutionPlans, 291) \
  X(QueryExceededMemoryLimitNoDiskUseAllowed, 292) \
  X(APIVersionError, 322) \
  X(APIStrictError, 323) \
  X(NoSuchReshardCollection, 339) \
  X(ReshardCollectionCommitted, 340) \
  X(ReshardCollectionAborted, 341) \
  X(APIMismatchError, 347) \
  X(UnsupportedOpQueryCommand, 352) \
  X(CannotConvertIndexToUnique, 359) \
  X(CannotDropShardKeyIndex, 370) \
  X(SocketException, 9001) \
  X(NotWritablePrimary, 10107) \
  X(BSONObjectTooLarge, 10334) \
  X(DuplicateKey, 11000) \
  X(InterruptedAtShutdown, 11600) \
  X(Interrupted, 11601) \
  X(InterruptedDueToReplStateChange, 11602) \
  X(DatabaseDifferCase, 13297) \
  X(StaleConfig, 13388) \
  X(NotPrimaryNoSecondaryOk, 13435) \
  X(NotPrimaryOrSecondary, 13436) \
  X(OutOfDiskSpace, 14031) \
  X(IDLDuplicateField, 40413) \
  X(IDLFailedToParse, 40414) \
  X(IDLUnknownField, 40415)
// clang-format on

namespace ostraca {

// MongoDB leaves many codes unnamed ("Location28714"). Such a code is a constant beside its use:
//   constexpr ErrorCode kSqrtDomain{28714};
enum class ErrorCode : std::int32_t {
  kOk = 0,
#define OSTRACA_ENUMERATOR(name, number) k##name = (number),
  OSTRACA_ERROR_CODES(OSTRACA_ENUMERATOR)
#undef OSTRACA_ENUMERATOR
};

std::string code_name(ErrorCode code);

// The node is not, or is no longer, the primary.
bool is_not_primary(ErrorCode code);
// The peer could not be reached, or its reply was lost.
bool is_network_error(ErrorCode code);
// Either of the above, or a shutdown: the same request may succeed on the next primary.
bool is_retryable(ErrorCode code);

}  // namespace ostraca
