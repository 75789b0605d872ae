// A store in a stream of NATS JetStream. Each entry is one message, and has the message's number.
// This file is a module of its own, which open_store loads.
//
// libnats 3.4 crashes if a subscription is destroyed while its thread hands it a message. So one is
// destroyed only after that thread has brought a later answer, or the connection has been closed.

#include <nats/nats.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string_view>
#include <vector>

#include "store.h"

namespace snapshot::archive {
namespace {

constexpr std::int64_t answer_ms = 5000;
constexpr std::int64_t heartbeat_ns = answer_ms * 1'000'000;
// More than the headers of a message take.
constexpr std::int64_t header_room = 1024;

// Owns an object of the client library's.
template <class T, void (*destroy)(T*)>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { destroy(object_); }

  operator T*() const { return object_; }  // NOLINT(google-explicit-constructor)
  T* operator->() const { return object_; }
  // Where a call is to put a new object.
  T** out() {
    destroy(std::exchange(object_, nullptr));
    return &object_;
  }

 private:
  T* object_ = nullptr;
};

using Message = Owned<natsMsg, natsMsg_Destroy>;
using Options = Owned<natsOptions, natsOptions_Destroy>;
using StreamInfo = Owned<jsStreamInfo, jsStreamInfo_Destroy>;
using Subscription = Owned<natsSubscription, natsSubscription_Destroy>;

// One of the library's threads sets this, and may outlive the store.
std::atomic<bool> is_taken_over = false;

const char* setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? nullptr : value;
}

class NatsStore : public Store {
 public:
  explicit NatsStore(const std::string& url) : Store(url) { connect(parse(url)); }
  ~NatsStore() override { natsConnection_Close(connection_); }

  Range range() override {
    StreamInfo info;
    if (!describe(info)) report_absence(was_there_);
    return {std::max<std::uint64_t>(info->State.FirstSeq, 1), info->State.LastSeq};
  }

  // A subscription makes reading in order quick. What it fails to bring is asked for by number.
  std::optional<Stored> get(std::uint64_t sequence, Wait wait) override {
    if (sequence != following_) unsubscribe();
    run_ = sequence == following_ ? run_ + 1 : 0;
    if (!is_subscribed() && (run_ >= 8 || wait > Wait(0))) subscribe(sequence);
    following_ = sequence;
    if (is_subscribed() && receive(wait > Wait(0) ? wait.count() : 100) == sequence) {
      return stored(sequence);
    }
    return look_up(sequence);
  }

  std::size_t claim(const Claim& claim, const os::File& /*file*/) override {
    StreamInfo info;
    if (!describe(info)) create(claim.replicas, info);
    const jsStreamConfig& config = *info->Config;
    // At a limit in bytes, NATS 2.9 may drop the oldest message whatever the policy.
    if (config.SubjectsLen != 1 || config.Subjects[0] != subject_ || config.MaxAge > 0 ||
        config.Retention != js_LimitsPolicy || config.MaxMsgsPerSubject > 0 ||
        config.MaxBytes > 0 || (config.MaxMsgs > 0 && config.Discard != js_DiscardNew)) {
      throw Error(name() + ": the stream must never drop messages, and have the one subject " +
                  subject_);
    }
    register_presence(claim);
    std::int64_t size = natsConnection_GetMaxPayload(connection_);
    if (config.MaxMsgSize > 0) size = std::min<std::int64_t>(size, config.MaxMsgSize);
    return std::max(size, header_room) - header_room;
  }

  void append(std::uint64_t sequence, Bytes entry, bool /*begins_base*/) override {
    if (is_taken_over) throw TakenOver(name());
    unsubscribe();  // Or it would be sent all that is appended.
    jsPubOptions options;
    jsPubOptions_Init(&options);
    options.ExpectLastSeq = sequence - 1;
    options.ExpectNoMessage = sequence == 1;
    Owned<jsPubAck, jsPubAck_Destroy> answer;
    const natsStatus status = js_Publish(answer.out(), context_, subject_.c_str(), entry.data(),
                                         static_cast<int>(entry.size()), &options, fresh_code());
    if (code_ == JSStreamWrongLastSequenceErr) throw Conflict(name());
    check(status);
    if (answer->Sequence != sequence) throw Conflict(name());
  }

  void prune(std::uint64_t sequence) override {
    jsOptions options;
    jsOptions_Init(&options);
    options.Stream.Purge.Sequence = sequence;
    check(js_PurgeStream(context_, stream_.c_str(), &options, fresh_code()));
  }

 private:
  // Returns the servers' URLs.
  std::vector<std::string> parse(const std::string& url) {
    const std::size_t hosts = url.find("://") + 3;
    const std::size_t slash = std::min(url.find('/', hosts), url.size());
    stream_ = url.substr(std::min(slash + 1, url.size()));
    if (stream_.ends_with('/')) stream_.pop_back();
    subject_ = "snapshot." + stream_ + ".entries";
    std::vector<std::string> servers;
    std::istringstream list(url.substr(hosts, slash - hosts));
    for (std::string host; std::getline(list, host, ',');) {
      if (!host.empty()) servers.push_back(url.substr(0, hosts) + host);
    }
    const auto is_reserved = [](unsigned char c) {
      return std::isgraph(c) != 0 ? std::strchr(".*>/\\\"", c) != nullptr : c < 0x80;
    };
    if (servers.empty() || stream_.empty() || std::ranges::any_of(stream_, is_reserved)) {
      throw Misuse(url +
                   ": write nats://HOST:PORT/NAME, with no dot, star, slash or blank in NAME");
    }
    return servers;
  }

  // Credentials and certificates come from the variables that NATS's own tools read.
  void authenticate(natsOptions* options) const {
    const auto use = [&](const char* variable, auto set) {
      const char* value = setting(variable);
      const natsStatus status = value == nullptr ? NATS_OK : set(value);
      if (status == NATS_OK) return;
      throw Misuse(name() + ": cannot use " + variable + ": " + natsStatus_GetText(status));
    };
    use("NATS_USER", [&](const char* user) {
      return natsOptions_SetUserInfo(options, user, setting("NATS_PASSWORD"));
    });
    use("NATS_TOKEN", [&](const char* token) { return natsOptions_SetToken(options, token); });
    use("NATS_CREDS", [&](const char* path) {
      return natsOptions_SetUserCredentialsFromFiles(options, path, nullptr);
    });
    use("NATS_CA",
        [&](const char* path) { return natsOptions_LoadCATrustedCertificates(options, path); });
    use("NATS_CERT", [&](const char* path) {
      const char* key = setting("NATS_KEY");
      return natsOptions_LoadCertificatesChain(options, path, key == nullptr ? path : key);
    });
    if (name().starts_with("tls") || setting("NATS_CA") || setting("NATS_CERT")) {
      check(natsOptions_SetSecure(options, true));
    }
  }

  void connect(const std::vector<std::string>& servers) {
    std::vector<const char*> urls;
    for (const std::string& server : servers) urls.push_back(server.c_str());
    Options options;
    check(natsOptions_Create(options.out()));
    check(natsOptions_SetServers(options, urls.data(), static_cast<int>(urls.size())));
    check(natsOptions_SetName(options, "snapshot"));
    check(natsOptions_SetSendAsap(options, true));
    check(natsOptions_SetTimeout(options, answer_ms));
    check(natsOptions_SetWriteDeadline(options, 4 * answer_ms));
    check(natsOptions_SetPingInterval(options, answer_ms));
    check(natsOptions_SetMaxReconnect(options, -1));
    check(natsOptions_SetReconnectWait(options, 100));
    // By default the library prints such errors. Each also makes a call fail, which is reported.
    check(natsOptions_SetErrorHandler(
        options, [](natsConnection*, natsSubscription*, natsStatus, void*) {}, nullptr));
    authenticate(options);
    check(natsConnection_Connect(connection_.out(), options));
    jsOptions context_options;
    jsOptions_Init(&context_options);
    context_options.Wait = answer_ms;
    check(natsConnection_JetStream(context_.out(), connection_, &context_options));
  }

  // Where a call is to put the server's own code for an error.
  jsErrCode* fresh_code() {
    code_ = {};
    return &code_;
  }

  // The library's detailed text is used only where it cannot hold a credential.
  void check(natsStatus status) const {
    if (status == NATS_OK) return;
    std::string cause = natsStatus_GetText(status);
    const char* detail = code_ != 0 || status == NATS_SSL_ERROR ? nats_GetLastError(nullptr) : "";
    if (const char* text = detail == nullptr ? nullptr : std::strstr(detail, "): ")) {
      cause = text + 3;  // Before that is a place in the library's source.
    }
    if (status == NATS_NO_RESPONDERS) cause = "JetStream is off, or has no leader";
    const std::string message = name() + ": cannot use the server: " + cause;
    if (status == NATS_CONNECTION_CLOSED) throw Error(message);  // The library has given up.
    throw Unavailable(message);
  }

  bool describe(StreamInfo& info) {
    const natsStatus status =
        js_GetStreamInfo(info.out(), context_, stream_.c_str(), nullptr, fresh_code());
    if (code_ == JSStreamNotFoundErr) return false;
    check(status);
    return was_there_ = true;
  }

  void create(int replicas, StreamInfo& info) {
    const char* subject = subject_.c_str();
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = stream_.c_str();
    config.Subjects = &subject;
    config.SubjectsLen = 1;
    config.Storage = js_FileStorage;
    config.Discard = js_DiscardNew;
    config.Replicas = replicas == 0 ? 3 : replicas;
    const natsStatus status = js_AddStream(info.out(), context_, &config, nullptr, fresh_code());
    if (replicas == 0 && code_ == JSStreamReplicasNotSupportedErr) return create(1, info);
    check(status);
    was_there_ = true;
  }

  // A live archiver answers on a subject of its own. One that is too slow to is taken for dead,
  // which is safe: it loses the race for the next entry.
  void register_presence(const Claim& claim) {
    const std::string subject = "snapshot." + stream_ + ".archiver";
    Message answer;
    const natsStatus status = natsConnection_RequestString(
        answer.out(), connection_, subject.c_str(), claim.takes_over ? "stop" : "", answer_ms);
    if (status == NATS_OK && !claim.takes_over) refuse_second_archiver();
    const auto reply = [](natsConnection* connection, natsSubscription*, natsMsg* question, void*) {
      if (natsMsg_GetDataLength(question) != 0) is_taken_over = true;
      natsConnection_PublishString(connection, natsMsg_GetReply(question), "");
      natsMsg_Destroy(question);
    };
    check(natsConnection_Subscribe(presence_.out(), connection_, subject.c_str(), reply, nullptr));
  }

  [[nodiscard]] bool is_subscribed() const { return natsSubscription_IsValid(reading_); }

  // This does not wait for the server, which drops a consumer that nobody listens to.
  void unsubscribe() {
    if (is_subscribed()) natsSubscription_Unsubscribe(reading_);
  }

  // The library's "ordered consumer" would crash if the connection broke while it was being remade.
  void subscribe(std::uint64_t sequence) {
    unsubscribe();
    Owned<natsInbox, natsInbox_Destroy> inbox;
    check(natsInbox_Create(inbox.out()));
    jsSubOptions options;
    jsSubOptions_Init(&options);
    jsConsumerConfig& config = options.Config;
    config.DeliverSubject = inbox;
    config.DeliverPolicy = js_DeliverByStartSequence;
    config.OptStartSeq = sequence;
    config.AckPolicy = js_AckNone;
    config.FlowControl = true;
    config.Heartbeat = heartbeat_ns;  // Flow control needs one.
    config.Replicas = 1;
    config.MemoryStorage = true;
    Owned<jsConsumerInfo, jsConsumerInfo_Destroy> consumer;
    check(
        js_AddConsumer(consumer.out(), context_, stream_.c_str(), &config, nullptr, fresh_code()));
    options.Stream = stream_.c_str();
    options.Consumer = consumer->Name;
    check(js_SubscribeSync(reading_.out(), context_, subject_.c_str(), nullptr, &options,
                           fresh_code()));
  }

  // Returns the number of the subscription's next message, or 0 if none comes.
  std::uint64_t receive(std::int64_t milliseconds) {
    Owned<jsMsgMetaData, jsMsgMetaData_Destroy> facts;
    natsStatus status = natsSubscription_NextMsg(message_.out(), reading_, milliseconds);
    if (status == NATS_OK) status = natsMsg_GetMetaData(facts.out(), message_);
    return status == NATS_OK ? facts->Sequence.Stream : 0;
  }

  std::optional<Stored> look_up(std::uint64_t sequence) {
    const natsStatus status =
        js_GetMsg(message_.out(), context_, stream_.c_str(), sequence, nullptr, fresh_code());
    if (code_ != JSNoMessageFoundErr) {
      unsubscribe();  // It has been overtaken, and may be dead.
      check(status);
      return stored(sequence);
    }
    const Range all = range();
    if (all.empty() || all.last < sequence) return std::nullopt;
    // It has only just come, or is gone. Only a subscription finds the one after it.
    subscribe(sequence);
    const std::uint64_t next = receive(answer_ms);
    if (next < sequence) check(NATS_TIMEOUT);
    return stored(next);
  }

  Stored stored(std::uint64_t sequence) {
    following_ = sequence + 1;
    const std::string_view data(natsMsg_GetData(message_), natsMsg_GetDataLength(message_));
    return {sequence, std::as_bytes(std::span(data))};
  }

  std::string stream_;
  std::string subject_;
  bool was_there_ = false;
  jsErrCode code_{};
  Owned<natsConnection, natsConnection_Destroy> connection_;
  Owned<jsCtx, jsCtx_Destroy> context_;
  Subscription presence_;
  Subscription reading_;
  std::uint64_t following_ = 0;  // The entry after the last that was given.
  std::uint64_t run_ = 0;        // How many have been asked for in order.
  Message message_;
};

}  // namespace
}  // namespace snapshot::archive

snapshot::archive::Store* snapshot_open_nats_store(const std::string& url) {
  return new snapshot::archive::NatsStore(url);
}
